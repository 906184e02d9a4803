// All that the rest of the shim knows about the allocator behind it. Each file in allocators/ fills it in for
// one allocator. As it starts out, it suits any.
#pragma once

#include <algorithm>

#include "shim/format/shadow.h"
#include "shim/platform/elf.h"
#include "shim/platform/pages.h"

namespace libstat {

struct AddressRange {
  uintptr_t start = 0;
  size_t bytes = 0;
};

struct Allocator {
  std::string_view name;
  LoadedObject library;
  AddressRange code;  // empty for libc, which has more in it than an allocator
  format::ShadowEncoding encoding = format::ShadowEncoding::sized;

  // It serves the whole malloc family, never calls back through the hooks, and lets new be paired with free.
  bool is_known = false;
  // Known, and it is the C library's, which has no operator new.
  bool is_libc = false;
  // All its memory comes from brk, from calls that we hook, or is told by the two functions below.
  bool shows_its_memory = false;
  // Under kLearnedSizes, the requested size decides the usable size of a block from malloc.
  bool has_size_classes = false;
  // Under kLearnedSizes, realloc keeps the block as it is, or else moves to the one that malloc would give.
  bool resizes_plainly = false;

  // Any of these may be null.
  size_t (*usable_size)(const void* block) = nullptr;
  // The mapping that the block has to itself, and the one that it shares. Each is empty if there is none.
  AddressRange (*own_mapping)(const void* block) = nullptr;
  AddressRange (*shared_mapping)(const void* block) = nullptr;
  // Tells the allocator who called, which it cannot see with the shim in between.
  void (*tell_caller)(const void* block, const void* caller) = nullptr;

  [[nodiscard]] bool contains(const void* address) const {
    return address_of(address) - code.start < code.bytes;
  }
  [[nodiscard]] unsigned cell_shift() const { return format::cell_shift(encoding); }
};
inline constinit Allocator allocator;

// It lies within jemalloc's small classes, which realloc never grows in place.
inline constexpr size_t kLearnedSizes = 12 << 10;

// mimalloc, jemalloc or tcmalloc, whether or not it serves malloc.
bool is_allocator_library(const LoadedObject& library);

// `tunables` is the value of GLIBC_TUNABLES.
void identify_allocator(const LoadedObject& library, bool defines_whole_family, std::string_view tunables);

// At least `requested_bytes`.
size_t usable_bytes(const void* block, size_t requested_bytes);

}  // namespace libstat
