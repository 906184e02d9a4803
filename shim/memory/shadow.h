// Finding the cells of the shadow memory, with no lock. format/shadow.h says what is in them.
//
// Each leaf asks for the address that it would have in one flat table, so neighbours usually join up, and a
// window can span a whole heap.
#pragma once

#include <utility>

#include "shim/format/shadow.h"
#include "shim/trace/thread.h"

namespace libstat::shadow {

// Off for allocators that we do not know: a sanitizer has its own plans for the address space.
inline bool joins_leaves = false;

// Null if the cell's leaf is not mapped, and cannot or should not be.
uint8_t* find(uintptr_t index, bool create);

uintptr_t directory_address();

constexpr unsigned cell_shift(WindowKind kind) {
  return format::cell_shift(kind <= kChunkFrees ? format::ShadowEncoding::chunks
                                                : format::ShadowEncoding::sized);
}

// A window's start counts from the address of its Thread, which is far greater than any window's length. So a
// start of 0, as in a trace that was wiped, holds no block.
[[gnu::always_inline]] inline uintptr_t offset_in_window(WindowKind kind, const void* address) {
  const size_t bytes_before = offsetof(trace::ThreadSlot, record) + offsetof(format::ThreadRecord, heap) -
                              offsetof(trace::ThreadSlot, window_starts) - kind * sizeof(uintptr_t);
  const uintptr_t start = word_at(address_of(local.counters) - bytes_before);
  return ((address_of(address) + address_of(local.thread)) >> cell_shift(kind)) - start;
}

// Moves one of the calling thread's windows onto the block, if its leaf is mapped. The cells that any block
// in a window may own are mapped too.
bool move_window(Thread& thread, WindowKind kind, const void* address);

// The same, but quick if the window need only be opened again.
inline bool aim(Thread& thread, WindowKind kind, const void* address) {
  // A Thread passes from an ended thread to a new one, which has no window yet.
  if (local.windows[kind] == nullptr || offset_in_window(kind, address) >= thread.shadow.aimed_cells[kind])
    return move_window(thread, kind, address);
  thread.shadow.window_cells[kind] = thread.shadow.aimed_cells[kind];
  return true;
}

inline void close_windows(Thread& thread) {
  std::ranges::fill(thread.shadow.window_cells, 0);
}

// While one lives, a signal handler's calls stay off the hot path.
class WindowsClosed {
 public:
  WindowsClosed() : outer_(std::exchange(local.counters, &closed_slot.record.heap)) { keep_order(); }
  WindowsClosed(const WindowsClosed&) = delete;
  WindowsClosed& operator=(const WindowsClosed&) = delete;
  [[nodiscard]] bool nested() const { return outer_ == &closed_slot.record.heap; }
  ~WindowsClosed() {
    keep_order();
    // A handler that forks gives the child counters of its own.
    if (local.counters == &closed_slot.record.heap) local.counters = outer_;
  }

 private:
  format::HeapCounters* outer_;
};

}  // namespace libstat::shadow
