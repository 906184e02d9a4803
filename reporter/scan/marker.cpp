#include "reporter/scan/marker.h"

#include "shim/format/scan_marks.h"

namespace libstat::scan {

void Marker::reach(uint64_t word) {
  Block* block = blocks_.find(word & kAddressMask);
  if (block != nullptr && !std::exchange(block->is_reached, true)) unsearched_.push_back(block);
}

void Marker::search(Range range) {
  memory_.for_each_word(range, [&](uint64_t address, uint64_t word) {
    if (word == format::mark_at(address, format::ScanMark::resizing)) resize_scopes_.push_back(address);
    reach(word);
  });
}

void Marker::search_reached_blocks() {
  while (!unsearched_.empty()) {
    const Block* block = unsearched_.back();
    unsearched_.pop_back();
    search(block->contents());
  }
}

void Marker::mark_from(std::span<const uint64_t> words) {
  for (const uint64_t word : words) reach(word);
  search_reached_blocks();
}

void Marker::mark_from(Range root) {
  for (const Range& gap : blocks_.gaps_in(root)) search(gap);
  search_reached_blocks();
}

}  // namespace libstat::scan
