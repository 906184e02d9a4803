// Each thread keeps a balance and its high-water mark, and flushes both to its process when the balance has
// moved by more than its batch threshold. The peak is exact for one thread, and within the sum of the
// thresholds for more. A flush needs `local.inside` to be Inside::shim, and does nothing while the windows
// are closed.
#pragma once

#include <optional>

#include "shim/trace/thread.h"

namespace libstat {

void flush_balance(Thread& thread, uint64_t now_ns);

// Flushes too.
void set_batch_threshold(Thread& thread, int64_t bytes, uint64_t now_ns);
inline constexpr int64_t kFirstThresholdBytes = 1024;

// The balance has outrun the threshold, which widens if that happens often.
void flush_overflow(Thread& thread, uint64_t now_ns);

// Nothing forces it, but time has passed. Narrows a threshold that is no longer needed.
inline bool is_flush_due(const Thread& thread, uint64_t now_ns) {
  return now_ns > thread.batch.flushed_ns + kMillisecond;
}
void flush_on_time(Thread& thread, uint64_t now_ns);

inline bool has_unflushed_high(const Thread& thread) {
  return thread.record->heap.balance.limit != thread.batch.flushed_limit_bytes ||
         thread.batch.deferred.call_count != 0;
}

void count_large_bytes(int64_t change_bytes);
void add_all_but_bytes(format::HeapCounters& counters, const HeapChange& change);

// Keeps the call for the thread's next heap call or flush. Until then, the trace states it as lost.
void defer_call(Thread& thread, const HeapChange& change, std::optional<size_t> allocated_bytes);

// The live bytes since the last call, or since the start. One caller at a time.
struct LiveSpan {
  uint64_t min_bytes, mean_bytes, max_bytes;
};
LiveSpan close_live_span(uint64_t now_ns);
void start_live_span(uint64_t now_ns);

}  // namespace libstat
