// Each thread keeps a balance and its high-water mark, and publishes both when the balance has moved by
// more than its allowance. The peak is exact for one thread, and within the sum of the allowances for more.
#pragma once

#include <sys/single_threaded.h>

#include <utility>

#include "shim/trace/thread.h"

namespace libstat {

// `freed_bytes` leave the thread's balance in the same step. A `now_ns` of 0 saves reading the clock, and
// stands for "just after the last time".
void flush_balance(Thread& thread, uint64_t now_ns, int64_t freed_bytes = 0);

void set_batch_threshold(Thread& thread, int64_t bytes, uint64_t now_ns);
inline constexpr int64_t kFirstThresholdBytes = 1024;

// The balance has outrun the allowance: publishes it, and widens an allowance that is too often outrun.
void flush_overflow(Thread& thread, uint64_t now_ns, int64_t freed_bytes);

// Nothing forces it, but time has passed. Narrows an allowance that is no longer needed.
void flush_on_time(Thread& thread, uint64_t now_ns);

// Returns the total before.
inline int64_t add_shared(int64_t& total, int64_t amount) {
  if (__libc_single_threaded != 0) return std::exchange(total, total + amount);
  return amount == 0 ? load(total) : fetch_add(total, amount);
}

inline void count_large_bytes(int64_t change_bytes) {
  format::HeapTotals& totals = trace::process->heap;
  const int64_t live_bytes = add_shared(totals.large_live_bytes, change_bytes) + change_bytes;
  if (live_bytes <= load(totals.max_large_live_bytes)) return;
  if (__libc_single_threaded != 0) {
    totals.max_large_live_bytes = live_bytes;
  } else {
    raise_to(totals.max_large_live_bytes, live_bytes);
  }
}

inline bool has_unflushed_high(const Thread& thread) {
  return thread.record->heap.balance.limit != thread.batch.flushed_limit_bytes;
}

// The live bytes since the last call, or since the start.
struct LiveSpan {
  uint64_t min_bytes, mean_bytes, max_bytes;
};
LiveSpan close_live_span(uint64_t now_ns);
void start_live_span(uint64_t now_ns);

}  // namespace libstat
