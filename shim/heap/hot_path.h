// Counting a small block. Every instruction here is paid on each malloc and free, and CI counts them.
// It touches only its own thread's data, and each rare case leaves for counting.cpp by a tail call.
#pragma once

#include "shim/heap/allocators/glibc.h"
#include "shim/heap/counters.h"
#include "shim/heap/counting.h"
#include "shim/memory/shadow.h"

namespace libstat {

// False if the block is outside the window. Nothing may be written to the trace before this has said true.
template <WindowKind kKind>
[[gnu::always_inline]] inline bool find_cell(const void* address, int8_t*& cell) {
  const uintptr_t offset = shadow::offset_in_window(kKind, address);
  if (offset >= local.thread->shadow.window_cells[kKind]) [[unlikely]]
    return false;
  cell = reinterpret_cast<int8_t*>(opaque(offset) + address_of(local.windows[kKind]));
  return true;
}

// Each function that counts a block returns its address. A realloc passes its Resize last.
[[gnu::always_inline]] inline void* leave_hot_path(void* address, size_t bytes, bool is_plain,
                                                   auto... resize) {
  (count_resize(resize), ...);
  return count_allocation(arch::hold_as_result(address), bytes, is_plain);
}

[[gnu::always_inline]] inline void* count_small(format::HeapCounters& counters, void* address, size_t bytes,
                                                int64_t slop_bytes, auto... resize) {
  (resize.count(counters), ...);
  counters.slop_bytes += slop_bytes;
  if (tally_small(counters.sizes.pending[arch::bit_width(bytes)], bytes)) [[unlikely]]
    return count_beat(arch::hold_as_result(address), bytes, static_cast<int64_t>(bytes));
  return grow_balance(counters, static_cast<int64_t>(bytes)) ? flush_growth(arch::hold_as_result(address))
                                                             : address;
}

[[gnu::always_inline]] inline void* count_chunk(void* address, size_t bytes, auto... resize) {
  format::HeapCounters& counters = *local.counters;
  int8_t* cell = nullptr;
  if (!find_cell<kChunkAllocations>(address, cell)) return leave_hot_path(address, bytes, false, resize...);
  const uint64_t header = glibc::chunk_header(address);
  if ((header & glibc::kIsMapped) != 0) [[unlikely]]
    return leave_hot_path(address, bytes, false, resize...);
  const auto biased = static_cast<int64_t>((header | format::kChunkFlags) - bytes);
  *cell = static_cast<int8_t>(biased);
  return count_small(counters, address, bytes, biased - format::kSlopBias, resize...);
}

template <bool kPlain>
[[gnu::always_inline]] inline void* count_sized(void* address, size_t bytes, format::SizedWord word,
                                                auto... resize) {
  format::HeapCounters& counters = *local.counters;
  int8_t* cell = nullptr;
  if (!find_cell<kSizedAllocations>(address, cell) || !word) [[unlikely]]
    return leave_hot_path(address, bytes, kPlain, resize...);
  word.write(cell);
  return count_small(counters, address, bytes, word.slop_bytes(), resize...);
}

// For a block from malloc or calloc, under kLearnedSizes.
[[gnu::always_inline]] inline void* count_learned(void* address, size_t bytes, auto... resize) {
  return count_sized<true>(address, bytes, learned_words[bytes], resize...);
}

// For any other small block, whose usable size has to be asked for.
[[gnu::noinline]] void* count_measured(void* address, size_t bytes, auto... resize) {
  if (address == nullptr) return nullptr;
  return count_sized<false>(address, bytes, {bytes, allocator.usable_size(address)}, resize...);
}

// For a call that came the long way only to be timed, or that the hot path does not suit.
[[gnu::noinline]] inline void* count_any(void* address, size_t bytes, bool is_plain) {
  // Another size may have been rounded up first, to more slop than a compact cell holds.
  if (is_plain && local.inside == Inside::program) {
    if (bytes < open_gates.chunk_bytes) return count_chunk(address, bytes);
    if (bytes < open_gates.learned_bytes) return count_learned(address, bytes);
  }
  return count_allocation(address, bytes, is_plain);
}

// Each takes a block out of the shadow memory and the balance. It comes before the real call: after it,
// another thread may be handed this address. False, with nothing done, unless the block is in the window and
// in a compact form, and `accept` says true of its size.
[[gnu::always_inline]] inline bool retire_chunk(format::HeapCounters& counters, const void* address,
                                                Block& block, auto accept) {
  int8_t* cell = nullptr;
  if (!find_cell<kChunkFrees>(address, cell)) return false;
  auto bytes = static_cast<int64_t>(opaque(glibc::chunk_header(address) | format::kChunkFlags));
  int64_t biased = *cell;  // NOLINT(bugprone-signed-char-misuse): the sign is the flag
  bytes -= biased;
  if ((biased -= format::kSlopBias) < 0 || !accept(bytes)) [[unlikely]]
    return false;
  *cell = 0;
  shrink_balance(counters, bytes, biased);
  block = {static_cast<size_t>(bytes), static_cast<size_t>(biased)};
  return true;
}

[[gnu::always_inline]] inline bool retire_sized(format::HeapCounters& counters, const void* address,
                                                Block& block, auto accept) {
  int8_t* cell = nullptr;
  if (!find_cell<kSizedFrees>(address, cell)) return false;
  return format::SizedWord::take(cell, [&](format::SizedWord word) {
    if (!accept(word.requested_bytes())) return false;
    shrink_balance(counters, word.requested_bytes(), word.slop_bytes());
    block = {static_cast<size_t>(word.requested_bytes()), static_cast<size_t>(word.slop_bytes())};
    return true;
  });
}

inline constexpr auto kAnySize = [](int64_t /*bytes*/) { return true; };

}  // namespace libstat
