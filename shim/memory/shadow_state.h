// Each thread's view of the shadow memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace libstat {

// A stretch of the shadow memory that lies in one piece, so that the hot path needs no radix walk. Its start
// is in thread-local storage, one load nearer. Its length is in the Thread, where a fork wipes it.
struct Window {
  uintptr_t first_cell;
  int8_t* cells;
};
enum WindowKind : size_t { kChunkAllocations, kChunkFrees, kSizedAllocations, kSizedFrees, kWindowKindCount };

struct ShadowState {
  uintptr_t window_cells[kWindowKindCount];
  uint32_t window_moves;
  uintptr_t known_arena;
};

}  // namespace libstat
