#include "shim/folding/tenant.h"

#include <cstring>

#include "shim/folding/fold.h"
#include "shim/folding/slots.h"
#include "shim/platform/arena.h"
#include "shim/platform/critical_section.h"
#include "shim/platform/per_image.h"
#include "shim/trace/records.h"

namespace libstat::folding {
namespace {

using format::kUnknown;
using format::SlotRecord;
using trace::Extent;

constexpr size_t kMaxExtents = SlotRecord::kMaxExtents;

// What a fork takes over from its parent.
struct Tenant {
  format::SlotState* state = nullptr;
  format::SlotState* parent_state = nullptr;
  uint32_t ancestor_id = 0;
};
constinit Tenant tenant;

struct SlotExtents {
  SlotRecord* record = nullptr;
  Extent* extents = nullptr;  // kMaxExtents of them, as they were at the image's start
  uint32_t free_bits = 0;
};
LIBSTAT_PER_IMAGE constinit SlotExtents own;

SlotRecord* map_record(const trace::OpenTrace& file, format::SlotState& state) {
  if (const uint32_t offset = load(state.record_offset); offset != 0) {
    auto* found = trace::map_extent(file, {offset, 1}).header;
    return found != nullptr && found->process_id == format::kSlotExtent ? trace::trailing<SlotRecord>(*found)
                                                                        : nullptr;
  }
  const Extent made = trace::add_extent(file, format::kBlockBytes);
  if (made.header == nullptr) return nullptr;
  trace::commit_extent(made, format::kSlotExtent);
  store(state.record_offset, made.place.offset);
  return trace::trailing<SlotRecord>(*made.header);
}

// Also finishes a fold that its process did not live to finish.
void free_folded(const SlotRecord& record, std::span<const Extent> extents) {
  for (const Extent& extent : extents) {
    if (extent.header->process_id <= record.totals[record.fold_count % 2].last_image_id)
      trace::commit_extent(extent, format::kFreeExtent);
  }
}

// Oldest image first, and the free ones last. Empty if one cannot be mapped.
std::optional<std::span<Extent>> map_extents(const trace::OpenTrace& file, const SlotRecord& record) {
  size_t count = 0;
  for (const format::ExtentPlace& listed : record.extents) {
    const format::ExtentPlace place = load(listed);
    if (place.offset == 0) continue;
    if ((own.extents[count++] = trace::map_extent(file, place)).header == nullptr) return std::nullopt;
  }
  const std::span extents(own.extents, count);
  free_folded(record, extents);
  // Not std::sort, which may leave the range if the file changes meanwhile.
  for (auto next = extents.begin(); next != extents.end(); ++next) {
    std::iter_swap(next, std::ranges::min_element(next, extents.end(), {}, [](const Extent& extent) {
                     return extent.header->process_id;
                   }));
  }
  return extents;
}

bool is_free(const Extent& extent) {
  return extent.header->process_id == format::kFreeExtent;
}

// Returns the extents that the slot still has.
std::span<Extent> clear_slot(format::SlotState& state, SlotRecord& record, std::span<Extent> extents) {
  const Departed departed{{extents.begin(), std::ranges::find_if(extents, is_free)}, state.wait};
  const uint64_t fold_count = record.fold_count;
  format::FoldedTotals& totals = record.totals[(fold_count + 1) % 2] = record.totals[fold_count % 2];
  if (record.extent_count <= kMaxExtents && load(state.unborn_count) == 0 && fold(departed, totals)) {
    store(record.fold_count, fold_count + 1);
    free_folded(record, extents);
    return extents;
  }
  keep(departed);
  // If we are killed while the list is half empty, this makes the next tenant keep the rest too.
  store(record.extent_count, kMaxExtents + 1);
  for (format::ExtentPlace& place : record.extents) store(place, {});
  store(record.extent_count, 0);
  return {};
}

// The slot that an earlier image of this process took.
std::optional<size_t> slot_before_exec(uint64_t start_ticks) {
  const auto slot = slot_of(trace::identity.pid);
  if (!slot) return std::nullopt;
  const uint64_t ticks = table->states[*slot].start_ticks;
  return ticks == start_ticks || ticks == kUnknown || start_ticks == kUnknown ? slot : std::nullopt;
}

void move_in(size_t slot, uint64_t start_ticks, bool is_new) {
  const trace::OpenTrace file;
  format::SlotState& state = table->states[slot];
  SlotRecord* record = map_record(file, state);
  own.extents = static_cast<Extent*>(arena::allocate(sizeof(Extent[kMaxExtents])));
  auto extents = record == nullptr || own.extents == nullptr ? std::nullopt : map_extents(file, *record);
  if (!extents) return;
  if (is_new) {
    extents = clear_slot(state, *record, *extents);
    store(state.wait.end_ns, 0);
    store(state.unborn_count, 0);
    state.start_ticks = start_ticks;
  }
  for (size_t i = 0; i < extents->size(); i++) own.free_bits |= is_free((*extents)[i]) ? 1U << i : 0;
  own.record = record;
  tenant.state = &state;
}

Extent reuse_extent(size_t least_bytes) {
  for (;;) {
    const uint32_t free_bits = load(own.free_bits);
    std::optional<size_t> smallest;
    for (size_t i = 0; i < kMaxExtents; i++) {
      if ((free_bits >> i & 1) == 0 || own.extents[i].bytes() < least_bytes) continue;
      if (!smallest || own.extents[i].bytes() < own.extents[*smallest].bytes()) smallest = i;
    }
    if (!smallest) return {};
    if (!replace(own.free_bits, free_bits, free_bits & ~(1U << *smallest))) continue;
    const Extent& extent = own.extents[*smallest];
    std::memset(extent.header + 1, 0, extent.bytes() - sizeof *extent.header);
    return extent;
  }
}

}  // namespace

void begin_image(uint64_t start_ticks, uint32_t parent_id) {
  tenant = {nullptr, tenant.state, tenant.state != nullptr ? tenant.ancestor_id : parent_id};
  find_table(load(trace::header->process_count));
  if (table == nullptr || table->pid_namespace != trace::identity.pid_namespace) return;
  critical_section([=] {
    if (const auto slot = parent_id == 0 ? slot_before_exec(start_ticks) : std::nullopt)
      return move_in(*slot, start_ticks, false);
    // An earlier image of this process may have had no slot, and must not lose its successor.
    if (parent_id == 0 && (start_ticks == kUnknown || start_ticks <= load(table->closed_ticks))) return;
    if (const auto slot = take_slot(trace::identity.pid)) move_in(*slot, start_ticks, true);
  });
}

void record_tenancy() {
  auto* record = is_tenant() ? trace::add<format::TenantRecord>() : nullptr;
  if (record == nullptr) return;
  record->ancestor_id = tenant.ancestor_id;
  trace::commit(*record);
}

bool is_tenant() {
  return tenant.state != nullptr;
}

bool is_fork_of_tenant() {
  return tenant.parent_state != nullptr;
}

void share_records() {
  // Here, so that each child inherits the mapping.
  find_table(load(trace::header->process_count));
  if (is_tenant()) fetch_add(tenant.state->unborn_count, 1);
}

void leave_parents_records() {
  if (!is_fork_of_tenant()) return;
  // If the parent was kept meanwhile, the count is another tenant's, and must not fall below 0.
  uint32_t& count = tenant.parent_state->unborn_count;
  for (uint32_t seen = load(count); seen != 0 && !replace(count, seen, seen - 1);) seen = load(count);
}

Extent take_extent(size_t least_bytes, size_t wanted_bytes) {
  Extent extent = reuse_extent(least_bytes);
  if (extent.header != nullptr) return extent;
  critical_section([&] {
    const trace::OpenTrace file;
    extent = trace::add_extent(file, wanted_bytes);
    if (extent.header == nullptr && wanted_bytes > least_bytes) extent = trace::add_extent(file, least_bytes);
  });
  if (SlotRecord* record = own.record; record != nullptr && extent.header != nullptr) {
    if (const uint64_t index = fetch_add(record->extent_count, 1); index < kMaxExtents)
      store(record->extents[index], extent.place);
  }
  return extent;
}

}  // namespace libstat::folding
