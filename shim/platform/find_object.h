// Which loaded object holds an address. The link sends the shim's and libgcc's calls of _dl_find_object here,
// since musl and glibc before 2.35 lack it. dl_iterate_phdr would do, but it waits for the loader's lock.
#pragma once

#include <link.h>

#include <span>

#include "shim/platform/arithmetic.h"

namespace libstat {

bool libc_finds_objects();

// For a pointer in a dynamic section. glibc's loader has added the bias already, unless that is read-only.
inline uintptr_t loaded_address(const link_map& map, uint64_t value) {
  // The right one is the nearer. Old kernels link the vDSO at the top of the address space.
  const auto dynamic = reinterpret_cast<uintptr_t>(map.l_ld);
  return value == 0 || distance(value, dynamic) < distance(value + map.l_addr, dynamic) ? value
                                                                                        : value + map.l_addr;
}

// Empty if they cannot be found. The object must stay loaded meanwhile.
std::span<const Elf64_Phdr> program_headers_of(const link_map& map);

// Tells the objects that stay loaded for good from those that dlopen adds.
void remember_lasting_objects();

}  // namespace libstat
