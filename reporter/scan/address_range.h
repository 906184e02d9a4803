// Ranges of another process's addresses.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace libstat::scan {

inline constexpr uint64_t kWordBytes = sizeof(uint64_t);

constexpr uint64_t round_up(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

struct Range {
  uint64_t start = 0, end = 0;

  [[nodiscard]] uint64_t bytes() const { return end - start; }
  [[nodiscard]] bool contains(uint64_t address) const { return address >= start && address < end; }
};

// Sorted and disjoint.
class RangeSet {
 public:
  RangeSet() = default;

  // They may come in any order, and overlap.
  explicit RangeSet(std::vector<Range> ranges) {
    std::ranges::sort(ranges, {}, &Range::start);
    for (const Range& range : ranges) {
      if (range.start >= range.end) continue;
      if (ranges_.empty() || range.start > ranges_.back().end) ranges_.push_back(range);
      ranges_.back().end = std::max(ranges_.back().end, range.end);
    }
  }

  [[nodiscard]] auto begin() const { return ranges_.begin(); }
  [[nodiscard]] auto end() const { return ranges_.end(); }

  // Null if none holds the address.
  [[nodiscard]] const Range* find(uint64_t address) const {
    const auto found = first_ending_after(address);
    return found != end() && found->contains(address) ? &*found : nullptr;
  }

  [[nodiscard]] RangeSet without(const RangeSet& holes) const {
    std::vector<Range> left;
    for (Range range : ranges_) {
      for (auto hole = holes.first_ending_after(range.start); hole != holes.end() && hole->start < range.end;
           ++hole) {
        left.push_back({range.start, hole->start});
        range.start = hole->end;
      }
      left.push_back(range);
    }
    return RangeSet(std::move(left));
  }

 private:
  [[nodiscard]] std::vector<Range>::const_iterator first_ending_after(uint64_t address) const {
    return std::ranges::upper_bound(ranges_, address, {}, &Range::end);
  }

  std::vector<Range> ranges_;
};

}  // namespace libstat::scan
