// Counting a small block. Every instruction here is paid on each malloc and free, and CI counts them.
// It touches only its own thread's data, and each rare case leaves by a tail call.
#pragma once

#include "shim/heap/blocks.h"
#include "shim/trace/thread.h"

namespace libstat {

// The ways out, in counting.cpp. Each returns `address`.
[[gnu::cold]] void* count_beyond_window(void* address, size_t bytes);
[[gnu::cold]] void* count_irregular(void* address, size_t bytes);
[[gnu::cold]] void* count_beat(void* address, size_t bytes, int64_t growth_bytes);
[[gnu::cold]] void* publish_growth(void* address);

// Hides how a value was made, where the compiler would otherwise fold it into longer code.
template <class T>
[[gnu::always_inline]] inline T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// False if the address is outside the window.
template <WindowKind kKind, unsigned kCellShift>
[[gnu::always_inline]] inline bool find_cell(const void* address, int8_t*& cell) {
  const uintptr_t offset = (address_of(address) >> kCellShift) - local.windows[kKind].first_cell;
  if (offset >= local.thread->window_cells[kKind]) [[unlikely]]
    return false;
  cell = reinterpret_cast<int8_t*>(opaque(offset) + address_of(local.windows[kKind].cells));
  return true;
}

// `growth_bytes` is `bytes`, less the old size for a realloc.
[[gnu::always_inline]] inline void* count_small(format::HeapCounters& counters, void* address, size_t bytes,
                                                int64_t growth_bytes, int64_t slop_bytes) {
  counters.slop_bytes += slop_bytes;
  int64_t& pending = counters.sizes.pending[arch::highest_bit(2 * bytes + 1)];
  if ((pending += opaque(format::SizeCounters::kOneCall + static_cast<int64_t>(bytes))) >= 0) [[unlikely]] {
    return count_beat(arch::hold_as_result(address), bytes, growth_bytes);
  }
  if ((counters.balance.room -= growth_bytes) >= 0) [[likely]]
    return address;
  // A growing heap comes this way on every call.
  keep_order();
  const int64_t balance = counters.balance.value();
  counters.balance.set(balance, 0);
  counters.slop_at_limit_bytes = counters.slop_bytes;
  return balance > local.thread->publish_above_bytes ? publish_growth(arch::hold_as_result(address))
                                                     : address;
}

[[gnu::always_inline]] inline void* count_chunk(void* address, size_t bytes) {
  int8_t* cell = nullptr;
  if (!find_cell<kChunkAllocations, chunk::kCellShift>(address, cell))
    return count_beyond_window(arch::hold_as_result(address), bytes);
  const uint64_t header = chunk::header_word(address);
  if ((header & chunk::kIsMapped) != 0) [[unlikely]]
    return count_beyond_window(arch::hold_as_result(address), bytes);
  format::HeapCounters& counters = *local.counters;
  const auto biased = static_cast<int64_t>((header | chunk::kFlags) - bytes);
  *cell = static_cast<int8_t>(biased);
  return count_small(counters, address, bytes, static_cast<int64_t>(bytes), biased - kSlopBias);
}

[[gnu::always_inline]] inline void* count_sized(void* address, size_t bytes) {
  int8_t* cell = nullptr;
  if (!find_cell<kSizedAllocations, size_class::kCellShift>(address, cell))
    return count_beyond_window(arch::hold_as_result(address), bytes);
  const size_t usable_bytes = size_class::usable_bytes(bytes);
  if (usable_bytes == 0) [[unlikely]]
    return count_beyond_window(arch::hold_as_result(address), bytes);
  format::HeapCounters& counters = *local.counters;
  write_sized(cell, bytes);
  return count_small(counters, address, bytes, static_cast<int64_t>(bytes),
                     static_cast<int64_t>(usable_bytes - bytes));
}

// For a block from any call but malloc and calloc, whose usable size has to be asked for.
inline void* count_measured(void* address, size_t bytes) {
  int8_t* cell = nullptr;
  if (!find_cell<kSizedAllocations, size_class::kCellShift>(address, cell))
    return count_irregular(address, bytes);
  const size_t usable_bytes = allocator.usable_size(address);
  const MeasuredCells cells{.requested_bytes = static_cast<uint32_t>(bytes),
                            .slop_bytes = static_cast<uint32_t>(usable_bytes - bytes)};
  if (MeasuredCells::fit(bytes, usable_bytes)) {
    std::memcpy(cell, &cells, sizeof cells);
  } else if (usable_bytes == size_class::usable_bytes(bytes)) {
    write_sized(cell, bytes);
  } else {
    return count_irregular(address, bytes);
  }
  return count_small(*local.counters, address, bytes, static_cast<int64_t>(bytes),
                     static_cast<int64_t>(usable_bytes - bytes));
}

// Takes a block out of the table and the balance, before the real free: after it, another thread may be
// handed this address. False, with nothing done, if the balance would outrun its allowance.
template <class Cells>
[[gnu::always_inline]] inline bool retire_compact(int8_t* cell, int64_t bytes, int64_t slop_bytes) {
  format::HeapCounters& counters = *local.counters;
  const int64_t room = counters.balance.room + bytes;
  if (room > local.thread->allowance_bytes) [[unlikely]]
    return false;
  counters.balance.room = room;
  counters.slop_bytes -= slop_bytes;
  std::memset(cell, 0, sizeof(Cells));
  return true;
}

// Each is false, with nothing done, unless the block is in the window and in a compact form.
[[gnu::always_inline]] inline bool retire_chunk(const void* address, int64_t& bytes) {
  int8_t* cell = nullptr;
  if (!find_cell<kChunkFrees, chunk::kCellShift>(address, cell)) return false;
  bytes = static_cast<int64_t>(opaque(chunk::header_word(address) | chunk::kFlags));
  int64_t biased = *cell;  // NOLINT(bugprone-signed-char-misuse): the sign is the flag
  bytes -= biased;
  if ((biased -= kSlopBias) < 0) [[unlikely]]
    return false;
  return retire_compact<uint8_t>(cell, bytes, biased);
}

[[gnu::always_inline]] inline bool retire_sized(const void* address, int64_t& bytes) {
  int8_t* cell = nullptr;
  if (!find_cell<kSizedFrees, size_class::kCellShift>(address, cell)) return false;
  if (is_wide_compact(cell)) [[likely]] {
    bytes = opaque(read_wide_compact(cell));
    return retire_compact<uint16_t>(cell, bytes, size_class::usable_bytes(bytes) - bytes);
  }
  if (MeasuredCells::are_at(cell)) {
    const MeasuredCells cells = MeasuredCells::read(cell);
    return retire_compact<MeasuredCells>(cell, bytes = cells.requested_bytes, cells.slop_bytes);
  }
  return read_tiny_compact(cell, bytes) &&
         retire_compact<uint8_t>(cell, bytes, size_class::usable_bytes(bytes) - bytes);
}

// True if this free is to be timed.
[[gnu::always_inline]] inline bool count_free_call(format::HeapCounters& counters) {
  return --counters.frees.room < 0;
}

// For a free that is timed by other means, or not at all.
[[gnu::always_inline]] inline void count_free_without_countdown(format::HeapCounters& counters,
                                                                bool is_large) {
  counters.frees.limit++;
  if (is_large) counters.large_call_count++;
}

// A realloc is no free call, so it leaves the countdown alone.
[[gnu::always_inline]] inline void count_resize(format::HeapCounters& counters, bool moved, size_t old_bytes,
                                                size_t bytes) {
  count_free_without_countdown(counters, false);
  counters.resize_count++;
  counters.copied_bytes += std::min(old_bytes, bytes) & -static_cast<size_t>(moved);
}

}  // namespace libstat
