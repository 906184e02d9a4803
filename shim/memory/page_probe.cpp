#include "shim/memory/page_probe.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <iterator>

#include "shim/platform/pages.h"

namespace libstat {

// As mincore does.
long PageProbe::read_page_map(size_t first_page, size_t pages, uint8_t* flags) {
  const uint64_t needed = method_ == ProbeMethod::exclusive ? kPagePresent | kPageExclusive : kPagePresent;
  const uint64_t tested = method_ == ProbeMethod::anonymous ? needed | kPageOfFile : needed;
  if (!page_map_ && !page_map_.open("/proc/thread-self/pagemap", O_RDONLY)) return -EIO;
  uint64_t entries[512];
  for (size_t done = 0; done < pages;) {
    const size_t count = std::min(pages - done, std::size(entries));
    const long bytes = Kernel::call(SYS_pread64, page_map_.fd(), entries, count * sizeof *entries,
                                    (first_page + done) * sizeof *entries);
    if (bytes != static_cast<long>(count * sizeof *entries)) return -EIO;
    for (size_t i = 0; i < count; i++) flags[done++] = (entries[i] & tested) == needed ? 1 : 0;
  }
  return 0;
}

uint64_t PageProbe::usual_cost_ns(uint64_t bytes, uint64_t resident_bytes) const {
  constexpr uint64_t kCallNs = 250, kPageNs = 1, kResidentPageNs = 2, kPageMapFactor = 8;
  const uint64_t pages_ns = (bytes * kPageNs + resident_bytes * kResidentPageNs) / page_bytes();
  return kCallNs + pages_ns * (method_ == ProbeMethod::mincore ? 1 : kPageMapFactor);
}

int64_t PageProbe::resident_bytes(uintptr_t start, uintptr_t end) {
  const size_t page = page_bytes();
  uint8_t flags[kPagesPerCall];
  size_t resident = 0;
  for (uintptr_t at = start / page * page; at < end;) {
    const size_t pages = std::min(kPagesPerCall, round_up(end - at, page) / page);
    const long error = method_ == ProbeMethod::mincore ? Kernel::call(SYS_mincore, at, pages * page, flags)
                                                       : read_page_map(at / page, pages, flags);
    if (error != 0) return error;
    std::memset(flags + pages, 0, -pages % sizeof(uint64_t));
    for (size_t i = 0; i < pages; i += sizeof(uint64_t)) {
      // The product's top byte is the sum of the eight low bits.
      constexpr uint64_t kLowBits = 0x0101'0101'0101'0101;
      uint64_t eight = 0;
      std::memcpy(&eight, flags + i, sizeof eight);
      resident += ((eight & kLowBits) * kLowBits >> 56) * page;
    }
    const uintptr_t stop = at + pages * page;
    if (at < start && (flags[0] & 1) != 0) resident -= start - at;
    if (stop > end && (flags[pages - 1] & 1) != 0) resident -= stop - end;
    at = stop;
  }
  usual_cost_ns_ += usual_cost_ns(end - start, resident);
  return static_cast<int64_t>(resident);
}

}  // namespace libstat
