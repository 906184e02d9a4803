#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace libstat {

// Finds what lies at an address. Add everything, then sort, then look up.
template <class Value>
class AddressRanges {
 public:
  struct Range {
    uint64_t start;
    uint64_t end;
    Value value;
  };

  void add(uint64_t start, uint64_t end, const Value& value) {
    // A linker leaves the code that it discarded at address 0.
    if (start != 0 && start < end) ranges_.push_back({start, end, value});
  }

  // Of the ranges that start at one address, the first that was added is kept.
  void sort() {
    std::stable_sort(ranges_.begin(), ranges_.end(),
                     [](const Range& a, const Range& b) { return a.start < b.start; });
    ranges_.erase(std::unique(ranges_.begin(), ranges_.end(),
                              [](const Range& a, const Range& b) { return a.start == b.start; }),
                  ranges_.end());
  }

  [[nodiscard]] const Range* find(uint64_t address) const {
    const auto after = std::partition_point(ranges_.begin(), ranges_.end(),
                                            [&](const Range& range) { return range.start <= address; });
    return after != ranges_.begin() && address < after[-1].end ? &after[-1] : nullptr;
  }

 private:
  std::vector<Range> ranges_;
};

}  // namespace libstat
