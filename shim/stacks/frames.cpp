#include "shim/stacks/frames.h"

#include "shim/platform/budget.h"
#include "shim/platform/flat_map.h"
#include "shim/stacks/libunwind.h"
#include "shim/stacks/modules.h"
#include "shim/stacks/recent_stacks.h"

namespace libstat {
namespace {

constexpr uint32_t kMaxFrames = 8'000'000;
constexpr size_t kMaxRememberedStacks = 2'000'000;

FlatMap<uint32_t> stack_ids;  // by a hash of all the run-time addresses
FlatMap<uint32_t> frame_ids;  // by caller and location
uint32_t frame_count;
// For mappings and waits. Heap samples have their own, which they would otherwise use up.
constinit Budget<400, kMillisecond / 2> event_budget;
uint64_t unloads_begun, unloads_ended;

uint64_t code_epoch() {
  const uint64_t ended = load(unloads_ended);
  const uint64_t begun = load(unloads_begun);
  return 2 * begun + (begun == ended ? 0 : 1);
}

uint64_t frame_key(uint32_t caller_id, format::Location location) {
  return hash_with(hash_with(0, caller_id), std::bit_cast<uint64_t>(location)) | 1;
}

uint32_t intern(std::span<void* const> addresses) {
  LIBSTAT_BUFFER static format::Location locations[kMaxDepth];
  ModuleFinder modules(code_epoch());
  size_t depth = 0;
  // Whatever an unwinder finds beyond code that has no module is a guess.
  for (void* address : addresses) {
    locations[depth] = modules.locate(address_of(address));
    if (locations[depth++].module_id == 0) break;
  }
  uint32_t id = 0;
  for (; depth > 0; depth--) {
    const uint32_t* known = frame_ids.find(frame_key(id, locations[depth - 1]));
    if (known == nullptr) break;
    id = *known;
  }
  if (depth == 0) return id;

  if (frame_count + depth > kMaxFrames) {
    trace::count_lost_record();
    return 0;
  }
  auto* record = trace::add<format::FramesRecord>(depth * sizeof(format::Location));
  if (record == nullptr) return 0;
  record->first_id = frame_count + 1;
  record->caller_id = id;
  record->count = depth;
  for (auto* out = trace::trailing<format::Location>(*record); depth > 0; out++) {
    *out = locations[--depth];
    uint32_t* slot = frame_ids.find_or_add(frame_key(id, *out));
    id = ++frame_count;
    if (slot != nullptr) *slot = id;
  }
  trace::publish(*record);
  return id;
}

}  // namespace

uint32_t capture_stack() {
  if (trace::process->stack_mode == format::StackMode::off) return 0;
  const uint64_t epoch = code_epoch();
  const uintptr_t base = address_of(__builtin_frame_address(0));
  if (const uint32_t recent = recent_stacks::find(base, epoch); recent != 0) return recent;
  const auto [addresses, slots] = unwind(epoch);
  if (epoch % 2 != 0) return intern(addresses);

  uint64_t hash = epoch;
  for (void* address : addresses) hash = hash_with(hash, address_of(address));
  if (stack_ids.size() >= kMaxRememberedStacks) stack_ids.clear();
  uint32_t* id = stack_ids.find_or_add(hash | 1);
  if (id == nullptr) return intern(addresses);
  // Only a stack that has come twice is likely to come again.
  if (*id != 0) recent_stacks::remember(base, epoch, slots, *id);
  if (*id == 0) *id = intern(addresses);
  return *id;
}

format::Location locate(uintptr_t address) {
  return ModuleFinder(code_epoch()).locate(address);
}

uint32_t try_capture_stack(Work& work, bool important) {
  if (!important && trace::process->stack_mode != format::StackMode::all &&
      event_budget.credit_ns(work.start_ns) < 0)
    return 0;
  const Holding holding(stacks_lock, 5 * kMillisecond);
  if (!holding) return 0;
  const uint32_t id = capture_stack();
  if (!important) event_budget.spend(work.start_ns, work.elapsed_ns());
  return id;
}

void begin_unloading() {
  fetch_add(unloads_begun, 1);
}

void end_unloading() {
  fetch_add(unloads_ended, 1);
}

void reset_frames_after_fork(bool consistent) {
  stack_ids.clear(consistent);
  frame_ids.clear(consistent);
  frame_count = 0;
  recent_stacks::forget_all();
  reset_modules_after_fork(consistent);
  if (!consistent) libunwind::give_up();
}

}  // namespace libstat
