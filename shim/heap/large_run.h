// The hot path of large blocks. Most large calls are rare and slow, and get a clock, a stack and a published
// balance each. In a rapid run of them, those that stay within the thread's allowance need only the coarse
// clock.
#pragma once

#include "shim/heap/counting.h"
#include "shim/heap/sampler.h"

namespace libstat {

// CallTimer starts and ends a run, and keeps some of its calls to time. The functions below are for a thread
// that is in one.
[[gnu::always_inline]] inline bool is_in_large_run() {
  const Thread& thread = *local.thread;
  return thread.timing.has_rapid_large_calls && thread.timing.untimed_large_calls > 0 &&
         local.inside == Inside::program;
}

// A call after a pause has to show in the timeline, however little it changes.
[[gnu::always_inline]] inline bool is_same_tick() {
  return coarse_now_ns() == local.thread->timing.large_coarse_ns;
}

// A call that passes the thread's high-water mark by much may set a peak, and is owed a stack.
[[gnu::always_inline]] inline bool fits_allowance(size_t bytes, size_t old_bytes) {
  if (bytes < format::kLargeBytes || bytes > PTRDIFF_MAX) return false;
  const int64_t room = local.counters->balance.room - static_cast<int64_t>(bytes - old_bytes);
  return room > -sampler::kMajorGrowthBytes && room <= local.thread->batch.threshold_bytes;
}

[[gnu::always_inline]] inline bool may_allocate_in_run(size_t bytes) {
  return fits_allowance(bytes, 0) && is_same_tick();
}

void* count_allocation_in_run(void* address, size_t bytes);

// Each comes before the real call. False, with nothing done, unless the call can count as part of the run.
bool count_free_in_run(const void* address);
bool retire_for_resize_in_run(const void* address, size_t bytes, Block& old);

// `address` is what the realloc gave, and is returned.
void* count_resize_in_run(void* old_address, const Block& old, void* address, size_t bytes);

}  // namespace libstat
