// glibc maps memory by calls that no hook sees, so its blocks have to tell.
#pragma once

#include <utility>

#include "shim/heap/allocator.h"
#include "shim/memory/mappings.h"
#include "shim/trace/thread.h"

namespace libstat {

inline bool has_chunk_flag(const void* address, uint64_t flag) {
  return allocator.kind == AllocatorKind::chunks && (chunk::header_word(address) & flag) != 0;
}

inline bool is_mapped_chunk(const void* address) {
  return has_chunk_flag(address, chunk::kIsMapped);
}

// Its start and its length.
inline std::pair<uintptr_t, size_t> mapping_of_chunk(const void* address) {
  const uint64_t lead_bytes = chunk::header_word(address, 2);
  return {address_of(address) - chunk::kHeaderBytes - lead_bytes,
          lead_bytes + (chunk::header_word(address) & ~chunk::kFlags)};
}

inline void note_mapped_chunk(const void* address) {
  const InsideScope inside(Inside::shim);
  const auto [start, bytes] = mapping_of_chunk(address);
  mappings::assign(start, bytes, mappings::kAllocator);
}

inline uintptr_t arena_of(const void* address) {
  return address_of(address) / chunk::kArenaBytes * chunk::kArenaBytes;
}

inline bool is_in_new_arena(const Thread& thread, const void* address) {
  return has_chunk_flag(address, chunk::kInThreadArena) && arena_of(address) != thread.shadow.known_arena;
}

inline void note_arena(Thread& thread, const void* address) {
  if (!is_in_new_arena(thread, address)) return;
  thread.shadow.known_arena = arena_of(address);
  mappings::assign(thread.shadow.known_arena, chunk::kArenaBytes, mappings::kAllocator);
}

}  // namespace libstat
