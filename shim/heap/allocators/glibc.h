// glibc's malloc. On versions whose layout has been checked, the shim reads the header before each block.
#pragma once

#include <cstring>

#include "shim/heap/allocator.h"

namespace libstat::glibc {

// Flags of a chunk's header: see format::kChunkFlags.
inline constexpr uint64_t kIsMapped = 2, kInThreadArena = 4;

inline uint64_t chunk_header(const void* block) {
  uint64_t word = 0;
  std::memcpy(&word, static_cast<const uint64_t*>(block) - 1, sizeof word);
  return word;
}

bool is_in(const LoadedObject& library);
void describe(Allocator& described, bool is_whole, std::string_view tunables);

}  // namespace libstat::glibc
