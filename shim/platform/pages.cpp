#include "shim/platform/pages.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "shim/platform/atomic.h"
#include "shim/platform/descriptors.h"
#include "shim/platform/kernel.h"

namespace libstat {

void* mapped_or_null(long result) {
  return result < 0 ? nullptr : reinterpret_cast<void*>(result);
}

void* map_sparse(size_t bytes, uintptr_t wanted_address) {
  return mapped_or_null(Kernel::call(SYS_mmap, wanted_address, bytes, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

void* map_table(size_t bytes) {
  void* table = mapped_or_null(Kernel::call(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0));
  if (table != nullptr) fetch_add(table_bytes, bytes);
  return table;
}

void unmap_table(void* table, size_t bytes) {
  if (table != nullptr && Kernel::call(SYS_munmap, table, bytes) == 0) fetch_add(table_bytes, -bytes);
}

namespace {

LIBSTAT_BUFFER uint8_t flags[4096];

// As mincore, from bits 63 and 56 of each entry (the kernel's Documentation/admin-guide/mm/pagemap.rst).
long read_page_map(uintptr_t first_page, size_t pages) {
  LIBSTAT_BUFFER static uint64_t entries[sizeof flags];
  const DescriptorLoan loan;
  const long fd = Kernel::call(SYS_openat, AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
  if (fd < 0) return fd;
  const long bytes =
      Kernel::call(SYS_pread64, fd, entries, pages * sizeof *entries, first_page * sizeof *entries);
  Kernel::call(SYS_close, fd);
  std::transform(entries, entries + pages, flags, [](uint64_t entry) {
    return page_probe == PageProbe::exclusive ? entry >> 63 & entry >> 56 : entry >> 63;
  });
  return bytes == static_cast<long>(pages * sizeof *entries) ? 0 : -EIO;
}

}  // namespace

int64_t resident_bytes(uintptr_t start, uintptr_t end) {
  const size_t page = page_bytes();
  size_t resident = 0;
  for (uintptr_t at = start / page * page; at < end;) {
    const size_t pages = std::min(sizeof flags, round_up(end - at, page) / page);
    const long error = page_probe != PageProbe::mincore ? read_page_map(at / page, pages)
                                                        : Kernel::call(SYS_mincore, at, pages * page, flags);
    if (error != 0) return error;
    const uintptr_t stop = at + pages * page;
    std::memset(flags + pages, 0, -pages % 8);
    for (size_t i = 0; i < pages; i += 8) {
      constexpr uint64_t kLowBits = 0x0101'0101'0101'0101;
      uint64_t eight = 0;
      std::memcpy(&eight, flags + i, sizeof eight);
      resident += ((eight & kLowBits) * kLowBits >> 56) * page;
    }
    if (at < start && (flags[0] & 1) != 0) resident -= start - at;
    if (stop > end && (flags[pages - 1] & 1) != 0) resident -= stop - end;
    at = stop;
  }
  return static_cast<int64_t>(resident);
}

}  // namespace libstat
