// Counting a small block. Every instruction here is paid on each malloc and free, and CI counts them.
// It touches only its own thread's data, and each rare case leaves by a tail call.
#pragma once

#include "shim/heap/blocks.h"
#include "shim/trace/thread.h"

namespace libstat {

// The ways out, in counting.cpp. Each returns `address`.
void* count_beyond_window(void* address, size_t bytes, int64_t growth_bytes);
void* count_beat(void* address, size_t bytes, int64_t growth_bytes);
void* raise_high_water(void* address, format::HeapCounters& counters);

// `growth_bytes` is `bytes`, less the old size for a realloc.
[[gnu::always_inline]] inline void* count_small(format::HeapCounters& counters, void* address, size_t bytes,
                                                int64_t growth_bytes, int64_t slop_bytes) {
  counters.slop_bytes += slop_bytes;
  int64_t& pending = counters.sizes.pending[63 ^ __builtin_clzl(2 * bytes + 1)];
  if ((pending += format::SizeCounters::kOneCall + static_cast<int64_t>(bytes)) >= 0) [[unlikely]] {
    return count_beat(address, bytes, growth_bytes);
  }
  if ((counters.balance.room -= growth_bytes) < 0) [[unlikely]]
    return raise_high_water(address, counters);
  return address;
}

[[gnu::always_inline]] inline void* count_chunk(void* address, size_t bytes, int64_t growth_bytes) {
  const Thread& thread = *local.thread;
  const Window& window = thread.chunk_allocations;
  const uintptr_t offset = (address_of(address) >> chunk::kCellShift) - window.first_cell;
  if (offset >= window.cell_count) [[unlikely]]
    return count_beyond_window(address, bytes, growth_bytes);
  const uint64_t header = chunk::header_word(address);
  if ((header & chunk::kIsMapped) != 0) [[unlikely]]
    return count_beyond_window(address, bytes, growth_bytes);
  format::HeapCounters& counters = thread.record->heap;
  const auto cell = static_cast<int64_t>((header | chunk::kFlags) - bytes);
  window.cells[offset] = static_cast<int8_t>(cell);
  return count_small(counters, address, bytes, growth_bytes, cell - kSlopBias);
}

// For a size whose class has been learned.
[[gnu::always_inline]] inline void* count_sized(void* address, size_t bytes, int64_t growth_bytes) {
  const Thread& thread = *local.thread;
  const Window& window = thread.sized_allocations;
  const uintptr_t offset = (address_of(address) >> size_class::kCellShift) - window.first_cell;
  if (offset >= window.cell_count) [[unlikely]]
    return count_beyond_window(address, bytes, growth_bytes);
  format::HeapCounters& counters = thread.record->heap;
  const auto slop_bytes = static_cast<int64_t>(size_class::usable_bytes(bytes) - bytes);
  write_sized(window.cells + offset, bytes);
  return count_small(counters, address, bytes, growth_bytes, slop_bytes);
}

// A block in a compact form, found through a window.
struct CompactBlock {
  int8_t* cell;
  size_t extra_cells;
  int64_t requested_bytes;
  int64_t slop_bytes;

  // Before the real free: after it, another thread may be handed this address.
  void retire() const { cell[extra_cells] = cell[0] = 0; }
};

[[gnu::always_inline]] inline bool find_chunk(const Window& window, const void* address,
                                              CompactBlock& block) {
  const uintptr_t offset = (address_of(address) >> chunk::kCellShift) - window.first_cell;
  if (offset >= window.cell_count) [[unlikely]]
    return false;
  int8_t* cell = window.cells + offset;
  const int64_t biased = *cell;  // NOLINT(bugprone-signed-char-misuse): the sign is the flag
  block = {cell, 0, static_cast<int64_t>(chunk::header_word(address) | chunk::kFlags) - biased,
           biased - kSlopBias};
  return block.slop_bytes >= 0;
}

[[gnu::always_inline]] inline bool find_sized(const Window& window, const void* address,
                                              CompactBlock& block) {
  const uintptr_t offset = (address_of(address) >> size_class::kCellShift) - window.first_cell;
  if (offset >= window.cell_count) [[unlikely]]
    return false;
  int8_t* cell = window.cells + offset;
  if (*cell <= 0) [[unlikely]]
    return false;
  const size_t bytes = read_sized(cell);
  block = {cell, sized_extra_cells(*cell), static_cast<int64_t>(bytes),
           static_cast<int64_t>(size_class::usable_bytes(bytes) - bytes)};
  return true;
}

// False, with nothing done, if the balance would outrun its allowance. The caller counts the call.
[[gnu::always_inline]] inline bool release_compact(const Thread& thread, format::HeapCounters& counters,
                                                   const CompactBlock& block) {
  const int64_t room = counters.balance.room + block.requested_bytes;
  if (room > thread.allowance_bytes) [[unlikely]]
    return false;
  counters.balance.room = room;
  counters.slop_bytes -= block.slop_bytes;
  block.retire();
  return true;
}

// True if this free is to be timed.
[[gnu::always_inline]] inline bool count_free_call(format::HeapCounters& counters) {
  return --counters.frees.room < 0;
}

// For a free that is timed by other means, or not at all.
inline void count_free_without_countdown(format::HeapCounters& counters, bool is_large) {
  counters.frees.limit++;
  keep_order();
  if (is_large) counters.large_call_count++;
}

// A realloc is no free call, so it leaves the countdown alone.
[[gnu::always_inline]] inline void count_resize(format::HeapCounters& counters, bool moved, size_t old_bytes,
                                                size_t bytes) {
  count_free_without_countdown(counters, false);
  counters.resize_count++;
  counters.copied_bytes += moved ? std::min(old_bytes, bytes) : 0;
}

}  // namespace libstat
