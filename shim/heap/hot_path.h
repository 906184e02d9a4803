// Counting a small block. Every instruction here is paid on each malloc and free, and CI counts them.
// It touches only its own thread's data, and each rare case leaves by a tail call.
// A signal handler may publish the balance at any point, which moves its limit and room but keeps their
// difference. So the room changes in one step, or both are written together.
#pragma once

#include "shim/heap/blocks.h"
#include "shim/trace/thread.h"

namespace libstat {

// The ways out, in counting.cpp. Each returns `address`.
[[gnu::cold]] void* count_beyond_window(void* address, size_t bytes, bool plain);
[[gnu::cold]] void* count_beat(void* address, size_t bytes, int64_t growth_bytes);
[[gnu::cold]] void* flush_growth(void* address);

// Hides how a value was made, where the compiler would otherwise fold it into longer code.
template <class T>
[[gnu::always_inline]] inline T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// False if the cell is outside the window.
template <WindowKind kKind>
[[gnu::always_inline]] inline bool find_cell(uintptr_t index, int8_t*& cell) {
  const uintptr_t offset = index - local.windows[kKind].first_cell;
  if (offset >= local.thread->shadow.window_cells[kKind]) [[unlikely]]
    return false;
  cell = reinterpret_cast<int8_t*>(opaque(offset) + address_of(local.windows[kKind].cells));
  return true;
}

[[gnu::always_inline]] inline void* grow_balance(format::HeapCounters& counters, void* address,
                                                 int64_t growth_bytes) {
  if (!arch::subtract_at_once(counters.balance.room, growth_bytes)) [[likely]]
    return address;
  // A growing heap comes this way on every call, and one load of both words would wait for that store.
  keep_order();
  const int64_t limit = load(counters.balance.limit);
  const int64_t room = load(counters.balance.room);
  // Publishing leaves no room negative, so otherwise the two are a pair.
  if (room >= 0) [[unlikely]]
    return address;
  const int64_t balance = limit - room;
  counters.balance.set(balance, 0);
  counters.slop_at_limit_bytes = counters.slop_bytes;
  return balance > local.thread->batch.flush_above_bytes ? flush_growth(arch::hold_as_result(address))
                                                         : address;
}

// `growth_bytes` is `bytes`, less the old size for a realloc.
[[gnu::always_inline]] inline void* count_small(format::HeapCounters& counters, void* address, size_t bytes,
                                                int64_t growth_bytes, int64_t slop_bytes) {
  counters.slop_bytes += slop_bytes;
  int64_t& pending = counters.sizes.pending[arch::highest_bit(2 * bytes + 1, local.bit_scan_flip)];
  if ((pending += opaque(format::SizeCounters::kOneCall + static_cast<int64_t>(bytes))) >= 0) [[unlikely]] {
    return count_beat(arch::hold_as_result(address), bytes, growth_bytes);
  }
  return grow_balance(counters, address, growth_bytes);
}

[[gnu::always_inline]] inline void* count_chunk(void* address, size_t bytes) {
  int8_t* cell = nullptr;
  if (!find_cell<kChunkAllocations>(chunk::cell_of(address), cell))
    return count_beyond_window(arch::hold_as_result(address), bytes, false);
  const uint64_t header = chunk::header_word(address);
  if ((header & chunk::kIsMapped) != 0) [[unlikely]]
    return count_beyond_window(arch::hold_as_result(address), bytes, false);
  format::HeapCounters& counters = *local.counters;
  const auto biased = static_cast<int64_t>((header | chunk::kFlags) - bytes);
  *cell = static_cast<int8_t>(biased);
  return count_small(counters, address, bytes, static_cast<int64_t>(bytes), biased - kSlopBias);
}

template <bool kPlain>
[[gnu::always_inline]] inline void* count_sized(void* address, size_t bytes, SizedWord word) {
  int8_t* cell = nullptr;
  if (!find_cell<kSizedAllocations>(size_class::cell_of(address), cell) || !word) [[unlikely]]
    return count_beyond_window(arch::hold_as_result(address), bytes, kPlain);
  format::HeapCounters& counters = *local.counters;
  word.write(cell);
  return count_small(counters, address, bytes, static_cast<int64_t>(bytes), word.slop_bytes());
}

// For a block from malloc or calloc, under kLearnedSizes.
[[gnu::always_inline]] inline void* count_learned(void* address, size_t bytes) {
  return count_sized<true>(address, bytes, learned_words[bytes]);
}

// For any other small block, whose usable size has to be asked for.
[[gnu::noinline]] inline void* count_measured(void* address, size_t bytes) {
  if (address == nullptr) return nullptr;
  return count_sized<false>(address, bytes, {bytes, allocator.usable_size(address)});
}

// Takes a block out of the balance, before the real free. False, with nothing done, if the balance would
// outrun its allowance.
[[gnu::always_inline]] inline bool shrink_balance(format::HeapCounters& counters, const Thread& thread,
                                                  int64_t bytes, int64_t slop_bytes) {
  if (counters.balance.room + bytes > thread.batch.threshold_bytes) [[unlikely]]
    return false;
  arch::add_at_once(counters.balance.room, bytes);
  counters.slop_bytes -= slop_bytes;
  return true;
}

// Each comes before the real free: after it, another thread may be handed this address. False, with nothing
// done, unless the block is in the window and in a compact form.
[[gnu::always_inline]] inline bool retire_chunk(const void* address, Block& block) {
  int8_t* cell = nullptr;
  if (!find_cell<kChunkFrees>(chunk::cell_of(address), cell)) return false;
  auto bytes = static_cast<int64_t>(opaque(chunk::header_word(address) | chunk::kFlags));
  int64_t biased = *cell;  // NOLINT(bugprone-signed-char-misuse): the sign is the flag
  bytes -= biased;
  if ((biased -= kSlopBias) < 0 || !shrink_balance(*local.counters, *local.thread, bytes, biased))
      [[unlikely]]
    return false;
  *cell = 0;
  block = {static_cast<size_t>(bytes), static_cast<size_t>(biased)};
  return true;
}

[[gnu::always_inline]] inline bool retire_sized(const void* address, Block& block) {
  int8_t* cell = nullptr;
  if (!find_cell<kSizedFrees>(size_class::cell_of(address), cell)) return false;
  return SizedWord::take(cell, [&](SizedWord word) {
    block = {static_cast<size_t>(word.requested_bytes()), static_cast<size_t>(word.slop_bytes())};
    return shrink_balance(*local.counters, *local.thread, word.requested_bytes(), word.slop_bytes());
  });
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
