// Each thread's view of the shadow memory.
//
// A window is a stretch of it that lies in one piece, so that the hot path needs no radix walk. Its three
// words lie apart, so that the hot path's one test also notices two mishaps:
//   start   in the trace, before the thread's record   it changes if the file is overwritten
//   length  in the Thread                              a fork wipes it
//   cells   in thread-local storage
#pragma once

#include "shim/platform/pages.h"
#include "shim/trace/records.h"

namespace libstat {

enum WindowKind : size_t { kChunkAllocations, kChunkFrees, kSizedAllocations, kSizedFrees, kWindowKindCount };
static_assert(kWindowKindCount <= std::extent_v<decltype(trace::ThreadSlot::window_starts)>);

struct ShadowState {
  uintptr_t window_cells[kWindowKindCount];
  uintptr_t aimed_cells[kWindowKindCount];  // the length that a closed window had
  uint32_t window_moves;
};

// A slot whose windows hold no address. The hot path reads it when the thread has no other.
LIBSTAT_BUFFER inline constinit trace::ThreadSlot closed_slot{};

}  // namespace libstat
