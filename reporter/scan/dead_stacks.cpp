#include "reporter/scan/dead_stacks.h"

#include <sys/syscall.h>

#include <map>
#include <optional>
#include <set>

namespace libstat::scan {
namespace {

// glibc keeps a thread's struct pthread (nptl/descr.h) at the top of its stack, next to the thread pointer.
constexpr uint64_t kMaxDescriptorBytes = 2560;
constexpr uint64_t kDescriptorAlignment = 64;

// Its stackblock, stackblock_size and guardsize. A stack that the program supplied has no guard.
struct StackBlock {
  uint64_t start, bytes, guard_bytes;
};

// On x86-64 it starts with tcbhead_t, whose first and third words point to itself.
constexpr uint64_t kTlsVectorEnd = 16, kSelfOffset = 16;
constexpr uint64_t kTidOffset = 0x2d0, kCancelFlagsOffset = 0x308;
constexpr int32_t kTidOnceJoined = -1, kExitingFlag = 0x10;

// stack_t, as in a ucontext_t.
constexpr size_t kStackSizeWord = 2;
constexpr uint64_t kMinStackBytes = 2048;

Range descriptor_of(uint64_t thread_pointer) {
#if defined(__x86_64__)
  return {thread_pointer, thread_pointer + kMaxDescriptorBytes};
#else
  return {thread_pointer - kMaxDescriptorBytes, thread_pointer};
#endif
}

std::optional<StackBlock> find_stack_block(const MemoryCopy& memory, uint64_t thread_pointer) {
  const Range descriptor = descriptor_of(thread_pointer);
  for (uint64_t address = descriptor.start; address < descriptor.end; address += kWordBytes) {
    const auto block = memory.read<StackBlock>(address);
    const uint64_t top = block.start + block.bytes;
    if (block.start != 0 && block.start < descriptor.start && top > address &&
        block.guard_bytes < block.bytes && block.bytes < block.start &&
        block.bytes % kDescriptorAlignment == 0) {
      return block;
    }
  }
  return std::nullopt;
}

// Empty while the thread is on another stack, since it is then not known how much of its own is in use.
Range present_stack(const Snapshot& snapshot, const Registers& thread) {
  const Mapping* mapping = mapping_at(snapshot.mappings, thread.stack_pointer);
  if (mapping == nullptr) return {};
  if (mapping->name == "[stack]") return mapping->range;
  const auto block = find_stack_block(snapshot.memory, thread.thread_pointer);
  if (!block || !mapping->range.contains(thread.thread_pointer)) return {};
  const Range stack{block->start, block->start + block->bytes};
  return stack.contains(thread.stack_pointer) && stack.end <= mapping->range.end ? stack : Range{};
}

// A signal handler or a coroutine may run in a local array, with suspended functions below it. A stack_t then
// describes that array.
void revive_outer_stacks(const Snapshot& snapshot, const RangeSet& roots,
                         std::map<uint64_t, Range>& stack_by_pointer) {
  for (const Range& root : roots) {
    snapshot.memory.for_each_piece(root, [&](uint64_t /*start*/, std::span<const uint64_t> words) {
      for (size_t i = 0; i + kStackSizeWord < words.size(); i++) {
        const uint64_t start = words[i];
        const uint64_t bytes = words[i + kStackSizeWord];
        if (bytes < kMinStackBytes || bytes >= start) continue;
        const auto inner = stack_by_pointer.lower_bound(start);
        if (inner == stack_by_pointer.end()) continue;
        const auto& [pointer, stack] = *inner;
        if (start > stack.start && pointer < start + bytes && start + bytes < stack.end)
          stack_by_pointer.erase(inner);
      }
    });
  }
}

// glibc caches the stack, and keeps the vector of TLS blocks for the next thread. The rest of the descriptor
// holds the thread's result until it is joined.
void add_stack_if_ended(const MemoryCopy& memory, uint64_t descriptor, std::vector<Range>& dead) {
  const auto block = find_stack_block(memory, descriptor);
  if (!block || block->guard_bytes == 0 ||
      (memory.read<int32_t>(descriptor + kCancelFlagsOffset) & kExitingFlag) == 0)
    return;
  const uint64_t top = block->start + block->bytes;
  dead.push_back({block->start, descriptor});
  if (memory.read<int32_t>(descriptor + kTidOffset) == kTidOnceJoined &&
      top - descriptor < 2 * kMaxDescriptorBytes)
    dead.push_back({descriptor + kTlsVectorEnd, top});
}

void add_ended_threads(const Snapshot& snapshot, const RangeSet& roots, std::vector<Range>& dead) {
  std::set<uint64_t> running;
  for (const Registers& thread : snapshot.threads) running.insert(thread.thread_pointer);
  for (const Range& root : roots) {
    snapshot.memory.for_each_piece(root, [&](uint64_t start, std::span<const uint64_t> words) {
      for (size_t i = -start % kDescriptorAlignment / kWordBytes; i < words.size();
           i += kDescriptorAlignment / kWordBytes) {
        const uint64_t address = start + i * kWordBytes;
        if (words[i] == address && snapshot.memory.read(address + kSelfOffset) == address &&
            !running.contains(address))
          add_stack_if_ended(snapshot.memory, address, dead);
      }
    });
  }
}

}  // namespace

uint64_t lowest_live_address(const Registers& thread) {
  return thread.stack_pointer - (thread.system_call == SYS_exit_group ? 0 : kRedZoneBytes);
}

RangeSet find_dead_stacks(const Snapshot& snapshot, const RangeSet& roots) {
  std::map<uint64_t, Range> stack_by_pointer;
  for (const Registers& thread : snapshot.threads) {
    if (const Range stack = present_stack(snapshot, thread); stack.bytes() != 0)
      stack_by_pointer[lowest_live_address(thread)] = stack;
  }
  const auto unused_parts = [&] {
    std::vector<Range> parts;
    parts.reserve(stack_by_pointer.size());
    for (const auto& [pointer, stack] : stack_by_pointer) parts.push_back({stack.start, pointer});
    return parts;
  };
  revive_outer_stacks(snapshot, roots.without(RangeSet(unused_parts())), stack_by_pointer);
  std::vector<Range> dead = unused_parts();
  add_ended_threads(snapshot, roots, dead);
  return RangeSet(std::move(dead));
}

}  // namespace libstat::scan
