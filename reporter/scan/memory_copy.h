// A copy of a stopped process's pages, so that it can run on while they are searched.
#pragma once

#include <sys/types.h>

#include <bit>
#include <cstring>
#include <span>

#include "reporter/scan/address_range.h"

namespace libstat::scan {

class MemoryCopy {
 public:
  MemoryCopy() = default;
  MemoryCopy(const MemoryCopy&) = delete;
  MemoryCopy& operator=(const MemoryCopy&) = delete;
  ~MemoryCopy();

  // Takes the page faults of a copy of this size beforehand. Throws Error if memory is too short.
  void reserve(uint64_t bytes);

  void copy(pid_t tid, const RangeSet& pages);

  // Calls `visit(address, words)` for each piece of the range that was copied. Only whole words count.
  template <class Visit>
  void for_each_piece(Range range, Visit visit) const {
    range = {round_up(range.start, kWordBytes), range.end / kWordBytes * kWordBytes};
    for (auto run = first_run_ending_after(range.start); run != runs_.end() && run->start < range.end;
         ++run) {
      const uint64_t start = std::max(range.start, run->start);
      const uint64_t end = std::min(range.end, run->end);
      if (start >= end) continue;
      visit(start, std::span(reinterpret_cast<const uint64_t*>(pages_ + run->offset + (start - run->start)),
                             (end - start) / kWordBytes));
    }
  }

  // Calls `visit(address, word)`.
  template <class Visit>
  void for_each_word(Range range, Visit visit) const {
    for_each_piece(range, [&](uint64_t start, std::span<const uint64_t> words) {
      for (size_t i = 0; i < words.size(); i++) visit(start + i * kWordBytes, words[i]);
    });
  }

  // What was not copied reads as zeros.
  void read(uint64_t address, void* out, size_t bytes) const;

  template <class T = uint64_t>
  [[nodiscard]] T read(uint64_t address) const {
    std::array<std::byte, sizeof(T)> bytes;
    read(address, bytes.data(), bytes.size());
    return std::bit_cast<T>(bytes);
  }

 private:
  struct Run : Range {
    uint64_t offset;
  };

  [[nodiscard]] std::vector<Run>::const_iterator first_run_ending_after(uint64_t address) const {
    return std::upper_bound(runs_.begin(), runs_.end(), address,
                            [](uint64_t wanted, const Run& run) { return wanted < run.end; });
  }

  void grow(uint64_t bytes);
  void copy_part(pid_t tid, Range offsets);

  std::vector<Run> runs_;
  std::byte* pages_ = nullptr;
  uint64_t capacity_bytes_ = 0;
};

}  // namespace libstat::scan
