#include "shim/stacks/frames.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "shim/platform/budget.h"
#include "shim/platform/flat_map.h"
#include "shim/stacks/frame_rules.h"
#include "shim/stacks/libunwind.h"
#include "shim/stacks/modules.h"
#include "shim/stacks/recent_stacks.h"
#include "shim/stacks/unwind.h"

namespace libstat {
namespace {

constexpr uint32_t kMaxFrames = 8'000'000;
constexpr size_t kMaxRememberedStacks = 2'000'000;

FlatMap<uint32_t> stack_ids;  // by a hash of all the run-time addresses
FlatMap<uint32_t> frame_ids;  // by caller and location
uint32_t frame_count;
// For mappings and waits. Heap samples have their own, which they would otherwise use up.
constinit Budget<500, kMillisecond / 2> event_budget;
uint64_t unloads_begun, unloads_ended;

uint64_t code_epoch() {
  const uint64_t ended = load(unloads_ended);
  const uint64_t begun = load(unloads_begun);
  return 2 * begun + (begun == ended ? 0 : 1);
}

uint64_t frame_key(uint32_t caller_id, format::Location location) {
  return hash_with(hash_with(0, caller_id), std::bit_cast<uint64_t>(location)) | 1;
}

// The last stack interned, outermost frame first. The next mostly shares its outer frames.
struct Path {
  uint64_t code_epoch;
  size_t depth;
  void* addresses[kMaxDepth];
  uint32_t ids[kMaxDepth];
};
LIBSTAT_BUFFER Path last_path;

// `locations` are outermost first. Returns the id of the first, or 0.
uint32_t add_frames(uint32_t caller_id, std::span<const format::Location> locations) {
  if (frame_count + locations.size() > kMaxFrames) {
    trace::count_lost_record();
    return 0;
  }
  auto* record = trace::add<format::FramesRecord>(locations.size_bytes());
  if (record == nullptr) return 0;
  record->first_id = frame_count + 1;
  record->caller_id = caller_id;
  record->count = locations.size();
  std::ranges::copy(locations, trace::trailing<format::Location>(*record));
  trace::commit(*record);
  // The ids are known in advance, so the table's cache misses can overlap.
  for (size_t i = 0; i < locations.size(); i++)
    frame_ids.prefetch(frame_key(i == 0 ? caller_id : frame_count + i, locations[i]));
  for (const format::Location location : locations) {
    uint32_t* slot = frame_ids.find_or_add(frame_key(caller_id, location));
    caller_id = ++frame_count;
    if (slot != nullptr) *slot = caller_id;
  }
  return record->first_id;
}

uint32_t intern(std::span<void* const> addresses, uint64_t epoch) {
  Path& path = last_path;
  if (path.code_epoch != epoch || epoch % 2 != 0) path.depth = 0;
  path.code_epoch = epoch;
  const auto outermost = addresses.rbegin();
  size_t known =
      std::mismatch(path.addresses, path.addresses + path.depth, outermost, addresses.rend()).first -
      path.addresses;

  LIBSTAT_BUFFER static format::Location locations[kMaxDepth];
  ModuleFinder modules(epoch);
  for (size_t i = addresses.size(); i-- > known;) {
    path.addresses[i] = outermost[static_cast<ptrdiff_t>(i)];
    locations[i] = modules.locate(address_of(path.addresses[i]));
    // Whatever an unwinder finds beyond code that has no module is a guess.
    if (locations[i].module_id == 0 && i > 0) {
      path.depth = 0;
      return intern(addresses.first(addresses.size() - i), epoch);
    }
  }
  const auto caller_of = [&](size_t i) { return i == 0 ? 0 : path.ids[i - 1]; };
  for (; known < addresses.size(); known++) {
    const uint32_t* id = frame_ids.find(frame_key(caller_of(known), locations[known]));
    if (id == nullptr) break;
    path.ids[known] = *id;
  }
  path.depth = known;
  if (known < addresses.size()) {
    const uint32_t first_id = add_frames(caller_of(known), {locations + known, addresses.size() - known});
    if (first_id == 0) return 0;
    std::iota(path.ids + known, path.ids + addresses.size(), first_id);
    path.depth = addresses.size();
  }
  return caller_of(addresses.size());
}

}  // namespace

uint32_t capture_stack() {
  if (trace::identity.stack_mode == format::StackMode::off) return 0;
  const uint64_t epoch = code_epoch();
  const uintptr_t base = address_of(__builtin_frame_address(0));
  if (const uint32_t recent = recent_stacks::find(base, epoch); recent != 0) return recent;
  const auto [addresses, slots] = unwind(epoch);
  if (epoch % 2 != 0) return intern(addresses, epoch);

  // A sum, so that no frame waits for the one before it.
  uint64_t hash = hash_with(0, epoch);
  for (size_t i = 0; i < addresses.size(); i++) hash += hash_with(i << 56, address_of(addresses[i]));
  if (stack_ids.size() >= kMaxRememberedStacks) stack_ids.clear();
  uint32_t* id = stack_ids.find_or_add(hash | 1);
  if (id == nullptr) return intern(addresses, epoch);
  // Only a stack that has come twice is likely to come again, and the commonest soon have their turn.
  constexpr uint64_t kRepeatsPerLesson = 251;
  static uint64_t repeat_count;
  if (*id != 0 && ++repeat_count % kRepeatsPerLesson == 0) recent_stacks::remember(base, epoch, slots, *id);
  if (*id == 0) *id = intern(addresses, epoch);
  return *id;
}

format::Location locate(uintptr_t address) {
  return ModuleFinder(code_epoch()).locate(address);
}

uint32_t try_capture_stack(Work& work, bool important) {
  if (!important && trace::identity.stack_mode != format::StackMode::all &&
      event_budget.credit_ns(work.start_ns) < 0)
    return 0;
  const HoldingStacks holding(5 * kMillisecond);
  if (!holding) return 0;
  const uint32_t id = capture_stack();
  if (!important) event_budget.spend(work.start_ns, work.elapsed_ns());
  return id;
}

void warm_up_unwinders() {
  const HoldingStacks holding;
  if (holding && trace::identity.stack_mode != format::StackMode::off) use_each_unwinder(code_epoch());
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
  if (std::exchange(frame_count, 0) != 0) last_path.depth = 0;
  recent_stacks::forget_all();
  reset_modules_after_fork(consistent);
  if (consistent) return;
  libunwind::give_up();
  frame_rules::reset_after_fork();
}

}  // namespace libstat
