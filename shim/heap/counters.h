// The steps by which a small call changes its thread's record. The hot path and the general one share them.
//
// A signal handler may flush the balance at any point, which moves its limit and room but keeps their
// difference. So the room changes in one instruction, or both are written together.
#pragma once

#include "shim/trace/thread.h"

namespace libstat {

// Hides how a value was made, where the compiler would otherwise fold it into longer code.
template <class T>
[[gnu::always_inline]] inline T opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Counts the call and its bytes in the word of its size class. True if that countdown has run out: a beat.
[[gnu::always_inline]] inline bool tally_small(int64_t& pending, size_t bytes) {
  return (pending += opaque(format::SizeCounters::kOneCall + static_cast<int64_t>(bytes))) >= 0;
}

// Keeps the high-water mark. True if the balance now has to be flushed.
[[gnu::always_inline]] inline bool grow_balance(format::HeapCounters& counters, int64_t bytes) {
  if (!arch::subtract_at_once(counters.balance.room, bytes)) [[likely]]
    return false;
  // A growing heap comes this way on every call, and one load of both words would wait for that store.
  keep_order();
  const int64_t limit = load(counters.balance.limit);
  const int64_t room = load(counters.balance.room);
  // A flush leaves no room negative, so otherwise the two are a pair.
  if (room >= 0) [[unlikely]]
    return false;
  const int64_t balance = limit - room;
  counters.balance.set(balance, 0);
  counters.slop_at_limit_bytes = counters.slop_bytes;
  return balance > local.thread->batch.flush_above_bytes;
}

[[gnu::always_inline]] inline void shrink_balance(format::HeapCounters& counters, int64_t bytes,
                                                  int64_t slop_bytes) {
  arch::add_at_once(counters.balance.room, bytes);
  counters.slop_bytes -= slop_bytes;
}

// True if this free is to be timed.
[[gnu::always_inline]] inline bool count_free_call(format::HeapCounters& counters) {
  return --counters.frees.room < 0;
}

// A realloc counts as a free, but is no call of free, so it leaves that countdown alone.
struct Resize {
  size_t copied_bytes;

  Resize(bool has_moved, size_t old_bytes, size_t bytes)
      : copied_bytes(std::min(old_bytes, bytes) & -static_cast<size_t>(has_moved)) {}

  [[gnu::always_inline]] void count(format::HeapCounters& counters) const {
    counters.frees.limit++;
    counters.resize_count++;
    counters.copied_bytes += copied_bytes;
  }
};

}  // namespace libstat
