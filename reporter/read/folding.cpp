#include "reporter/read/folding.h"

#include <algorithm>
#include <map>
#include <set>

#include "reporter/read/snapshot.h"

namespace libstat {
namespace {

using format::FoldedTotals;

// What follows the header of the extent at `offset`, or null if the file ends too soon.
template <class Content>
const Content* extent_content(std::span<const std::byte> bytes, size_t offset) {
  offset += sizeof(format::ExtentHeader);
  return offset + sizeof(Content) <= bytes.size() ? reinterpret_cast<const Content*>(&bytes[offset])
                                                  : nullptr;
}

FoldedTotals snapshot_totals(const format::SlotRecord& slot) {
  constexpr int kMostTries = 1000;
  FoldedTotals totals{};
  for (int tries = 0; tries < kMostTries; tries++) {
    const auto fold_count = snapshot<uint64_t>(&slot.fold_count);
    totals = snapshot<FoldedTotals>(&slot.totals[fold_count % 2]);
    if (fold_count == snapshot<uint64_t>(&slot.fold_count)) break;
  }
  return totals;
}

bool are_sound_totals(FoldedTotals totals) {
  totals.last_image_id = totals.flags = 0;
  const auto words = std::bit_cast<std::array<uint64_t, sizeof totals / sizeof(uint64_t)>>(totals);
  return totals.start_ns <= totals.end_ns &&
         std::ranges::all_of(words, [](uint64_t word) { return word <= kLargestValue; });
}

// A parent leaves its wait in the table, and the wait moves to the image only if that is kept.
void attach_waits(const format::SlotTable* table, Trace& trace) {
  std::map<std::pair<int32_t, uint64_t>, format::ChildRecord> waits;
  for (size_t slot = 0; table != nullptr && slot < format::SlotTable::kSlotCount; slot++) {
    if (snapshot<uint64_t>(&table->states[slot].wait.end_ns) == 0) continue;
    const auto state = snapshot<format::SlotState>(&table->states[slot]);
    waits[{state.wait.pid, state.start_ticks}] = state.wait;
  }
  for (Image& image : trace.images) {
    if (!image.tenant) continue;
    const format::ProcessRecord& process = image.process;
    format::ChildRecord& wait = image.tenant->wait;
    if (const auto found = waits.find({process.pid, process.start_ticks}); found != waits.end())
      wait = found->second;
    if (!is_sound(wait) || wait.pid != process.pid || wait.end_ns < process.at_load.time_ns) wait.end_ns = 0;
  }
}

}  // namespace

void read_slots(std::span<const std::byte> bytes, std::span<const SeenExtent> extents, Trace& trace) {
  std::map<size_t, uint32_t> folded_until;  // by the offset of an extent
  for (const auto& [offset, process_id] : extents) {
    const auto* slot =
        process_id == format::kSlotExtent ? extent_content<format::SlotRecord>(bytes, offset) : nullptr;
    if (slot == nullptr) continue;
    const FoldedTotals totals = snapshot_totals(*slot);
    if (!are_sound_totals(totals)) {
      trace.damaged_count++;
      continue;
    }
    if (totals.process_count != 0) trace.folded.push_back(totals);
    for (const format::ExtentPlace& place : slot->extents)
      folded_until[snapshot<format::ExtentPlace>(&place).offset * format::kBlockBytes] = totals.last_image_id;
  }
  std::set<uint32_t> folded_ids;
  for (const auto& [offset, process_id] : extents) {
    const bool is_reused = snapshot<format::ExtentHeader>(&bytes[offset]).process_id != process_id;
    // What changed under the reading was no damage.
    if (is_reused) trace.damaged_count = 0;
    const auto listed = folded_until.find(offset);
    if (is_reused || (listed != folded_until.end() && process_id <= listed->second))
      folded_ids.insert(process_id);
  }
  std::erase_if(trace.images, [&](const Image& image) { return folded_ids.contains(image.process.id); });
  const size_t table_offset = trace.header.slot_table_offset * format::kBlockBytes;
  attach_waits(table_offset == 0 ? nullptr : extent_content<format::SlotTable>(bytes, table_offset), trace);
}

}  // namespace libstat
