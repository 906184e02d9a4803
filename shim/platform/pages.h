// The shim's own memory, which never comes from the program's allocator.
#pragma once

#include <sys/auxv.h>

#include <cstddef>
#include <cstdint>

#include "shim/format/mappings.h"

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

// Readable and writable, or null. It does not count against the program's limit of locked memory.
void* map_unlocked(uintptr_t wanted_address, size_t bytes, int flags, long fd, uint64_t offset);
// Since the program called mlockall.
inline bool memory_is_locked = false;

// Zeroed, or null. For memory that is touched here and there.
void* map_sparse(size_t bytes, uintptr_t wanted_address = 0);
// The same, for memory that is all in use.
void* map_table(size_t bytes);
// Only for what was mapped a moment ago, since it searches the list.
void unmap_table(void* table, size_t bytes);

// The newest page of the list of all those.
extern format::OwnMappings* own_mappings;
// After mlockall.
void unlock_own_mappings();

}  // namespace libstat
