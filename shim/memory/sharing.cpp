#include "shim/memory/sharing.h"

#include "shim/format/mappings.h"
#include "shim/memory/page_probe.h"
#include "shim/platform/hash.h"
#include "shim/platform/pages.h"
#include "shim/platform/proc.h"

namespace libstat {
namespace {

// A probe takes about a microsecond. With this many, a share that lies in one piece is right to 1%.
constexpr uint64_t kProbeBits = 7, kProbeCount = 1 << kProbeBits, kPagesPerProbe = 16;
// With cold caches the slice may end early. This much is done even so.
constexpr uint64_t kLeastProbeCount = kProbeCount / 2, kLeastLineCount = 128;
constexpr size_t kMaxRanges = 512;

uintptr_t take_hexadecimal(std::string_view& text) {
  uintptr_t value = 0;
  for (; !text.empty() && text[0] != '-' && text[0] != ' '; text.remove_prefix(1))
    value = value * 16 + (text[0] <= '9' ? text[0] - '0' : text[0] - 'a' + 10);
  text.remove_prefix(text.empty() ? 0 : 1);
  return value;
}

// The readable pages of the address space, numbered as if they lay side by side.
class ReadablePages {
 public:
  bool find(Slice& slice) {
    bool is_whole = true;
    uint64_t line_count = 0;
    for_each_line(thread_file_path(0, "maps").c_str(), [&](std::string_view line) {
      const uintptr_t start = take_hexadecimal(line) / page_bytes();
      const uintptr_t end = take_hexadecimal(line) / page_bytes();
      if (line.starts_with('r') && start < end && end <= format::MappingNode::kEndAddress / page_bytes()) {
        if (range_count_ == 0 || ranges_[range_count_ - 1].end != start)
          ranges_[range_count_++].start = start;
        ranges_[range_count_ - 1].end = end;
        count_ += end - start;
      }
      return is_whole = range_count_ < kMaxRanges && (++line_count <= kLeastLineCount || slice.has_time());
    });
    return is_whole && count_ != 0;
  }

  [[nodiscard]] uint64_t count() const { return count_; }

  struct Range {
    uintptr_t start, end;
  };
  // From page `number` to the end of its mapping.
  [[nodiscard]] Range from(uint64_t number) const {
    const Range* range = ranges_;
    for (; number >= range->end - range->start; range++) number -= range->end - range->start;
    return {range->start + number, range->end};
  }

 private:
  Range ranges_[kMaxRanges];
  size_t range_count_ = 0;
  uint64_t count_ = 0;
};

// In this order, the probes made so far are always evenly spread.
uint64_t with_bits_reversed(uint64_t probe) {
  uint64_t reversed = 0;
  for (uint64_t bit = 0; bit < kProbeBits; bit++) reversed = reversed << 1 | (probe >> bit & 1);
  return reversed;
}

bool count_range(const BorrowedFile& page_map, uintptr_t first_page, size_t pages, PageCounts& counts) {
  uint64_t entries[kPagesPerProbe];
  if (Kernel::call(SYS_pread64, page_map.fd(), entries, pages * sizeof *entries,
                   first_page * sizeof *entries) != static_cast<long>(pages * sizeof *entries))
    return false;
  for (const uint64_t entry : std::span(entries, pages)) {
    if ((entry & kPagePresent) == 0) continue;
    const bool is_file = (entry & kPageOfFile) != 0;
    (is_file ? counts.file : counts.anonymous)++;
    if ((entry & kPageExclusive) == 0) (is_file ? counts.shared_file : counts.shared_anonymous)++;
  }
  return true;
}

}  // namespace

bool count_shared_pages(PageCounts& counts, Slice& slice) {
  ReadablePages pages;
  if (!pages.find(slice)) return false;
  const BorrowedFile page_map("/proc/thread-self/pagemap", O_RDONLY);
  for (uint64_t probe = 0; probe < kLeastProbeCount || (probe < kProbeCount && slice.has_time()); probe++) {
    // One probe in each stratum, at a random place so that it cannot fall in step with the program's pattern.
    const uint64_t stratum = with_bits_reversed(probe);
    const uint64_t first = pages.count() * stratum / kProbeCount;
    const uint64_t size = pages.count() * (stratum + 1) / kProbeCount - first;
    if (size == 0) continue;
    const uint64_t wanted = std::min(size, kPagesPerProbe);
    const auto [start, end] = pages.from(first + hash_with(0, stratum) % (size - wanted + 1));
    if (!count_range(page_map, start, std::min(wanted, end - start), counts)) return false;
  }
  return true;
}

}  // namespace libstat
