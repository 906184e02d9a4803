// All that the shim assumes about the allocator behind it.
#pragma once

#include <algorithm>
#include <cstring>

#include "shim/platform/elf.h"
#include "shim/platform/pages.h"

namespace libstat {

enum class AllocatorKind {
  chunks,        // glibc: each block has a header with its size
  size_classes,  // mimalloc, jemalloc, tcmalloc: the requested size decides the usable size
  unknown,       // anything else, which may well call back into the hooks
};

struct Allocator {
  AllocatorKind kind = AllocatorKind::unknown;
  std::string_view name;
  LoadedObject library;
  uintptr_t start = 0, end = 0;  // of its code
  size_t (*usable_size)(const void*) = nullptr;
  void (*ignore_leak)(const void*) = nullptr;  // LeakSanitizer's
  // Under kLearnedSizes, realloc keeps the block as it is, or else moves to the one that malloc would give:
  // see mimalloc's _mi_heap_realloc_zero and jemalloc's arena_ralloc_no_move.
  bool resizes_plainly = false;

  [[nodiscard]] bool contains(const void* code) const {
    return address_of(code) >= start && address_of(code) < end;
  }
};
inline constinit Allocator allocator;

// "mimalloc", "jemalloc", "tcmalloc", or nothing.
std::string_view known_allocator_name(const LoadedObject& library);
void identify_allocator(const LoadedObject& library, bool defines_whole_family);

// glibc's malloc/malloc.c, "malloc_chunk details": the word before a block holds its chunk's size, a
// multiple of 16 and at least 32, with three flags in the low bits.
namespace chunk {

inline constexpr unsigned kCellShift = 5;
inline constexpr uint64_t kIsMapped = 2, kInThreadArena = 4, kFlags = 7;
inline constexpr size_t kHeaderBytes = 16, kArenaBytes = 64 << 20;

inline uintptr_t cell_of(const void* block) {
  return address_of(block) >> kCellShift;
}

inline uint64_t header_word(const void* block, int words_before = 1) {
  uint64_t word = 0;
  std::memcpy(&word, static_cast<const uint64_t*>(block) - words_before, sizeof word);
  return word;
}

inline size_t usable_bytes(const void* block) {
  const uint64_t word = header_word(block);
  return (word & ~kFlags) - ((word & kIsMapped) != 0 ? kHeaderBytes : kHeaderBytes / 2);
}

}  // namespace chunk

namespace size_class {

inline constexpr unsigned kCellShift = 3;

inline uintptr_t cell_of(const void* block) {
  return address_of(block) >> kCellShift;
}

}  // namespace size_class

// 0 if it has no way to say.
size_t ask_unknown_allocator(const void* block);

// LeakSanitizer passes over the loader's blocks, which it knows by their caller. With the shim between, it
// cannot.
void excuse_loader_block(const void* block, const void* caller);

inline size_t usable_bytes(const void* block, size_t requested_bytes) {
  if (allocator.kind == AllocatorKind::chunks) return chunk::usable_bytes(block);
  return std::max(
      allocator.kind == AllocatorKind::unknown ? ask_unknown_allocator(block) : allocator.usable_size(block),
      requested_bytes);
}

}  // namespace libstat
