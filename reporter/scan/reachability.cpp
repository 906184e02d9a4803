#include "reporter/scan/reachability.h"

#include <sys/syscall.h>

#include "reporter/scan/dead_stacks.h"
#include "reporter/scan/glibc_heap.h"
#include "reporter/scan/marker.h"
#include "shim/format/scan_marks.h"

namespace libstat::scan {
namespace {

// The frames of a hook and of the allocator below it take less than this.
constexpr uint64_t kHookStackBytes = 16 << 10;
constexpr uint64_t kHookFrameBytes = 512;
constexpr uint64_t kPrivateStackBytes = 64 << 10;

void append_words(const MemoryCopy& memory, Range range, std::vector<uint64_t>& out) {
  memory.for_each_piece(range, [&](uint64_t /*start*/, std::span<const uint64_t> words) {
    out.insert(out.end(), words.begin(), words.end());
  });
}

class Search {
 public:
  Search(const Snapshot& snapshot, const MemoryUses& uses, Blocks& blocks)
      : snapshot_(snapshot), uses_(uses), blocks_(blocks), marker_(snapshot.memory, blocks) {}

  void mark() {
    RangeSet roots = snapshot_.pages.without(uses_.shim).without(uses_.shadow);
    if (!uses_.has_unseen_blocks)
      roots = roots.without(uses_.allocator)
                  .without(uses_.allocator_data)
                  .without(RangeSet(std::vector{uses_.free_lists}));
    for (const Range& root : roots.without(find_dead_stacks(snapshot_, roots))) marker_.mark_from(root);
    for (const Registers& thread : snapshot_.threads) marker_.mark_from(words_held_by(thread));
    marker_.mark_from(snapshot_.epoll_data);
    mark_beside_free_lists();
    mark_kept_by_shim();
    for (std::vector<uint64_t> scopes; !(scopes = marker_.take_resize_scopes()).empty();) {
      for (const uint64_t scope : scopes) mark_resized_block(scope);
    }
  }

 private:
  // Its registers, and the private stack of the shim's that it may be on.
  [[nodiscard]] std::vector<uint64_t> words_held_by(const Registers& thread) const {
    std::vector<uint64_t> words = thread.callee_saved;
    words.push_back(thread.stack_pointer);
    words.push_back(thread.thread_pointer);
    if (thread.system_call != SYS_exit_group)
      words.insert(words.end(), thread.caller_saved.begin(), thread.caller_saved.end());
    // Nothing lasts in these across a call to libc, and a new thread starts with its creator's.
    const Mapping* code = mapping_at(snapshot_.mappings, thread.program_counter);
    if (thread.system_call < 0 || code == nullptr || !code->is_of_glibc())
      words.insert(words.end(), thread.vectors.begin(), thread.vectors.end());
    if (uses_.shim.find(thread.stack_pointer) != nullptr)
      append_words(snapshot_.memory, {lowest_live_address(thread), thread.stack_pointer + kPrivateStackBytes},
                   words);
    return words;
  }

  // Where a release of glibc has fewer lists, the range takes in other variables.
  void mark_beside_free_lists() {
    std::vector<uint64_t> words;
    append_words(snapshot_.memory, uses_.free_lists, words);
    std::erase_if(words, [&](uint64_t word) {
      const Block* block = blocks_.find(word);
      return block == nullptr || block->start != word;
    });
    marker_.mark_from(words);
  }

  void mark_kept_by_shim() {
    std::vector<uint64_t> kept;
    for (const Block& block : blocks_.all()) {
      if (block.is_root) kept.push_back(block.start);
    }
    for (const Range& range : uses_.shim) {
      snapshot_.memory.for_each_word(range, [&](uint64_t address, uint64_t word) {
        if (word == format::mark_at(address, format::ScanMark::keeping))
          kept.push_back(snapshot_.memory.read(address + kWordBytes));
      });
    }
    marker_.mark_from(kept);
  }

  // The block is in no table, and may be at its old address or its new one. But the thread knows where, so
  // any unclaimed memory of the allocator's that it points to is a root.
  void mark_resized_block(uint64_t scope) {
    const Range frames{scope - kHookStackBytes, scope + kHookFrameBytes};
    std::vector<uint64_t> words;
    append_words(snapshot_.memory, frames, words);
    for (const Registers& thread : snapshot_.threads) {
      const std::vector<uint64_t> held = words_held_by(thread);
      words.insert(words.end(), held.begin(), held.end());
      // A signal handler's stack has the registers of the code that it interrupted.
      if (!frames.contains(thread.stack_pointer))
        append_words(snapshot_.memory, {thread.stack_pointer, thread.stack_pointer + kHookStackBytes}, words);
    }
    std::vector<Range> gaps;
    for (const uint64_t word : words) {
      for (const uint64_t address : {word, word + kChunkHeaderBytes}) {
        const Range* owned = uses_.allocator.find(address);
        if (owned == nullptr) continue;
        const Range gap = blocks_.gap_around(address);
        if (gap.contains(address))
          gaps.push_back({std::max(gap.start, owned->start), std::min(gap.end, owned->end)});
      }
    }
    for (const Range& gap : RangeSet(std::move(gaps))) marker_.mark_from(gap);
  }

  const Snapshot& snapshot_;
  const MemoryUses& uses_;
  Blocks& blocks_;
  Marker marker_;
};

}  // namespace

void mark_reachable(const Snapshot& snapshot, const MemoryUses& uses, Blocks& blocks) {
  Search(snapshot, uses, blocks).mark();
}

}  // namespace libstat::scan
