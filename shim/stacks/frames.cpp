#include "shim/stacks/frames.h"

#include <algorithm>

#include "shim/platform/budget.h"
#include "shim/platform/critical_section.h"
#include "shim/platform/hash.h"
#include "shim/platform/per_image.h"
#include "shim/stacks/cache.h"
#include "shim/stacks/frame_rules.h"
#include "shim/stacks/frame_tree.h"
#include "shim/stacks/modules.h"

namespace libstat {

// The linker defines both.
[[gnu::visibility("hidden")]] extern const char shim_image_start[] asm("__ehdr_start");
[[gnu::visibility("hidden")]] extern const char shim_image_end[] asm("_end");

namespace {

using frame_rules::kMaxWalkDepth;

constexpr size_t kMaxDepth = 128;
// What a new stack needs of the caller's, where a sandbox keeps us off our own.
constexpr size_t kRoomNeededBytes = 24 << 10;

// By a hash of the return addresses, and of all else that the answer depends on.
LIBSTAT_BUFFER constinit Cache<24> known_stacks;
// For mappings and waits. Heap samples have their own, which these would otherwise use up.
LIBSTAT_PER_IMAGE constinit Budget<500, kMillisecond / 2> event_budget;

struct Unloads {
  uint64_t epoch, running_count;
};
constinit Unloads unloads{};

// While code may be going, every caller gets an epoch of its own, so nothing cached is believed.
uint64_t code_epoch() {
  return load(unloads.running_count) == 0 ? load(unloads.epoch) : fetch_add(unloads.epoch, 1) + 1;
}

bool is_shim(uintptr_t address) {
  return address >= address_of(shim_image_start) && address < address_of(shim_image_end);
}

struct Walk {
  uint64_t code_epoch;
  size_t depth;
  uintptr_t addresses[kMaxWalkDepth];
};

_Unwind_Reason_Code add_frame(_Unwind_Context* frame, void* argument) {
  Walk& walk = *static_cast<Walk*>(argument);
  const uintptr_t address = _Unwind_GetIP(frame);
  if (address == 0) return _URC_END_OF_STACK;
  if (is_shim(address)) return _URC_NO_REASON;
  walk.addresses[walk.depth++] = address;
  return walk.depth < kMaxDepth && frame_rules::leads_somewhere(frame, walk.code_epoch) ? _URC_NO_REASON
                                                                                        : _URC_END_OF_STACK;
}

uint32_t frame_id_of(const Walk& walk) {
  // Filled from the end, since the tree starts at the outermost frame.
  format::Location locations[kMaxDepth];
  size_t depth = 0;
  ModuleFinder modules(walk.code_epoch);
  for (const uintptr_t address : std::span(walk.addresses, walk.depth)) {
    // Some threads' stacks end in a return address of 0.
    if (address == 0 || is_shim(address)) continue;
    const format::Location location = locations[kMaxDepth - ++depth] = modules.locate(address);
    // Whatever an unwinder finds beyond code that has no module is a guess.
    if (location.module_id == 0 || depth == kMaxDepth) break;
  }
  return intern_frames(std::span(locations).last(depth));
}

[[gnu::noinline]] uint32_t capture_new_stack(const arch::Frame& start, uint64_t epoch, uint64_t hash,
                                             StackResolver resolve, uint32_t owner) {
  uint32_t answer = 0;
  const auto capture = [&] {
    Walk walk;
    walk.code_epoch = epoch;
    walk.depth = frame_rules::read_stack(start, epoch, hash, walk.addresses);
    const bool is_plain = walk.depth != 0;
    if (!is_plain) _Unwind_Backtrace(add_frame, &walk);
    const uint32_t frame_id = frame_id_of(walk);
    answer = resolve(frame_id, owner);
    if (is_plain && frame_id != 0 && answer != 0) known_stacks.insert(hash, answer);
  };
  const bool has_room = is_on_own_stack(address_of(&answer), kRoomNeededBytes);
  return critical_section(capture, !has_room) ? answer : resolve(0, owner);
}

}  // namespace

[[gnu::noinline]] uint32_t capture_stack(StackResolver resolve, uint32_t owner) {
  const arch::Frame start = arch::here();
  const uint64_t epoch = code_epoch();
  const uint64_t seed = hash_with(hash_with(epoch, reinterpret_cast<uintptr_t>(resolve) << 16),
                                  uint64_t{trace::identity.image_id} << 32 | owner);
  uint64_t hash = seed;
  const uint32_t known = frame_rules::hash_stack(start, epoch, hash) ? known_stacks.table().find(hash) : 0;
  // `start` is passed by reference, which keeps this frame in place.
  return known != 0 ? known : capture_new_stack(start, epoch, seed, resolve, owner);
}

uint32_t try_capture_stack(Work& work, bool important) {
  const format::StackMode mode = trace::identity.stack_mode;
  if (mode == format::StackMode::off ||
      (!important && mode != format::StackMode::all && event_budget.credit_ns(work.start_ns) < 0))
    return 0;
  const uint32_t id = capture_stack([](uint32_t frame_id, uint32_t /*owner*/) { return frame_id; }, 0);
  if (!important) event_budget.spend(work.start_ns, work.elapsed_ns());
  return id;
}

format::Location locate(uintptr_t address) {
  return ModuleFinder(code_epoch()).locate(address);
}

void warm_up_unwinders() {
  if (trace::identity.stack_mode == format::StackMode::off) return;
  const auto stop = [](_Unwind_Context* /*frame*/, void* /*unused*/) { return _URC_END_OF_STACK; };
  critical_section([&] { _Unwind_Backtrace(stop, nullptr); });
}

void begin_unloading() {
  fetch_add(unloads.running_count, 1);
}

void end_unloading() {
  fetch_add(unloads.epoch, 1);
  fetch_add(unloads.running_count, -1);
}

}  // namespace libstat
