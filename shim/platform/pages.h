// The shim's own memory, which never comes from the program's allocator.
#pragma once

#include <sys/auxv.h>

#include <cstddef>
#include <cstdint>

namespace libstat {

// For static buffers. The link sorts variables by alignment, so this keeps the small ones together on one
// page, and spares every process some page faults.
#define LIBSTAT_BUFFER alignas(128)

inline size_t page_bytes() {
  static size_t known = 0;
  return known != 0 ? known : known = getauxval(AT_PAGESZ);
}

constexpr uint64_t round_up(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

inline uintptr_t address_of(const volatile void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

inline uintptr_t word_at(uintptr_t address) {
  return *reinterpret_cast<const uintptr_t*>(address);
}

// Null if `result` of a mapping call is an error.
void* mapped_or_null(long result);

// Zeroed, or null. For memory that is touched here and there: see resident_bytes().
void* map_sparse(size_t bytes, uintptr_t wanted_address = 0);

// Zeroed, or null. For memory that is all in use, which table_bytes counts.
void* map_table(size_t bytes);
void unmap_table(void* table, size_t bytes);
inline size_t table_bytes = 0;

// How much of a range is in memory; negative if part of it is not mapped, or the kernel does not say.
// One caller at a time.
int64_t resident_bytes(uintptr_t start, uintptr_t end);
enum class PageProbe {
  mincore,    // the quickest
  page_map,   // under a seccomp filter that we may not have seen: systemd's usual one kills on mincore
  exclusive,  // leaves out the kernel's zero page, which stands in for memory that was only read, but also
              // pages still shared with a fork
};
inline PageProbe page_probe = PageProbe::mincore;

}  // namespace libstat
