#include "shim/timeline/balance.h"

#include <algorithm>
#include <utility>

#include "shim/platform/lock.h"

namespace libstat {
namespace {

// Fits a 64 KiB block, and keeps the error of five threads under 1% of 40 MB.
constexpr int64_t kBusyAllowanceBytes = 72 << 10;
constexpr int64_t kHotAllowanceBytes = 1 << 20;
constexpr uint32_t kOverflowsPerDoubling = 64;

struct Span {
  Lock lock;
  uint64_t start_ns = 0;
  uint64_t summed_to_ns = 0;
  __uint128_t byte_nanoseconds = 0;
  int64_t min_bytes = 0, max_bytes = 0;
};
constinit Span span;

int64_t usual_limit_bytes() {
  const int64_t threads = std::max<uint32_t>(1, load(trace::process->running_thread_count));
  return std::max(kBusyAllowanceBytes, load(trace::process->heap.peak_bytes) / (256 * threads));
}

// A lone thread's peak is exact at any allowance. Only the timeline's grain holds it to `hot_limit_bytes`.
void widen_allowance(Thread& thread, uint64_t now_ns, int64_t hot_limit_bytes) {
  if (thread.batch.threshold_bytes == 0) return;
  const bool is_hot = now_ns - std::exchange(thread.batch.overflows_since_ns, now_ns) < 20 * kMillisecond;
  const bool is_alone = load(trace::process->running_thread_count) == 1;
  thread.batch.overflow_count = 0;
  set_batch_threshold(thread,
                      std::min(2 * thread.batch.threshold_bytes,
                               std::max(usual_limit_bytes(), is_alone && is_hot ? hot_limit_bytes : 0)),
                      now_ns);
}

// Live bytes change only when a thread publishes, so they held `live_bytes` since the last time.
void sum_span(uint64_t now_ns, int64_t live_bytes) {
  if (now_ns <= span.summed_to_ns) return;
  span.byte_nanoseconds +=
      static_cast<__uint128_t>(now_ns - span.summed_to_ns) * std::max<int64_t>(live_bytes, 0);
  store(span.summed_to_ns, now_ns);
}

}  // namespace

void flush_balance(Thread& thread, uint64_t now_ns, int64_t freed_bytes) {
  format::HeapTotals& totals = trace::process->heap;
  format::HeapCounters& counters = thread.record->heap;
  const bool rose = has_unflushed_high(thread);
  const int64_t high = std::max(rose ? counters.balance.limit : INT64_MIN, counters.balance.value());
  const int64_t balance = counters.balance.value() - freed_bytes;

  const int64_t before = add_shared(totals.live_bytes, balance - thread.batch.flushed_bytes);
  const int64_t others = before - thread.batch.flushed_bytes;
  const int64_t others_slop =
      add_shared(totals.slop_bytes, counters.slop_bytes - thread.batch.flushed_slop_bytes) -
      thread.batch.flushed_slop_bytes;
  if (raise_to(totals.peak_bytes, others + high)) {
    store(totals.slop_at_peak_bytes,
          others_slop + (rose ? counters.slop_at_limit_bytes : counters.slop_bytes));
    store(totals.peak_ns, now_ns != 0 ? now_ns : thread.batch.flushed_ns);
    fetch_add(totals.peak_epoch, 1);
  }
  if (others + high > load(span.max_bytes)) store(span.max_bytes, others + high);
  if (others + balance < load(span.min_bytes)) store(span.min_bytes, others + balance);
  if (now_ns > load(span.summed_to_ns) + 5 * kMicrosecond) {
    if (const Holding holding(span.lock, 0); holding) sum_span(now_ns, before);
  }

  // Well below the peak, the high-water mark can start ahead, so that rises stay on the shortest path.
  // It starts further ahead of a heap that is growing.
  const bool far_below =
      load(totals.peak_bytes) - (others + balance) > static_cast<int64_t>(load(totals.slack_bytes));
  const int64_t sixteenths = balance - thread.batch.flushed_bytes > thread.batch.threshold_bytes ? 15
                             : freed_bytes > 0                                                   ? 2
                                                                                                 : 8;
  const int64_t room = far_below ? thread.batch.threshold_bytes / 16 * sixteenths : 0;
  keep_order();
  counters.balance.set(balance + room, room);
  counters.slop_at_limit_bytes = thread.batch.flushed_slop_bytes = counters.slop_bytes;
  thread.batch.flushed_bytes = balance;
  thread.batch.flushed_limit_bytes = balance + room;
  thread.batch.flush_above_bytes = balance + thread.batch.threshold_bytes;
  if (now_ns != 0) thread.batch.flushed_ns = now_ns;
}

void set_batch_threshold(Thread& thread, int64_t bytes, uint64_t now_ns) {
  format::HeapTotals& totals = trace::process->heap;
  const auto change = static_cast<uint64_t>(bytes - std::exchange(thread.batch.threshold_bytes, bytes));
  const uint64_t slack = fetch_add(totals.slack_bytes, change) + change;
  if (load(trace::process->running_thread_count) > 1) raise_to(totals.max_slack_bytes, slack);
  flush_balance(thread, now_ns);
}

void flush_overflow(Thread& thread, uint64_t now_ns, int64_t freed_bytes) {
  flush_balance(thread, now_ns, freed_bytes);
  if (++thread.batch.overflow_count >= kOverflowsPerDoubling)
    widen_allowance(thread, now_ns, kHotAllowanceBytes);
}

void flush_on_time(Thread& thread, uint64_t now_ns) {
  if (thread.batch.threshold_bytes <= usual_limit_bytes() ||
      now_ns - thread.batch.overflows_since_ns < 50 * kMillisecond) {
    return flush_balance(thread, now_ns);
  }
  thread.batch.overflows_since_ns = now_ns;
  set_batch_threshold(thread, thread.batch.threshold_bytes / 2, now_ns);
}

LiveSpan close_live_span(uint64_t now_ns) {
  const int64_t live = std::max<int64_t>(0, load(trace::process->heap.live_bytes));
  const auto low =
      static_cast<uint64_t>(std::clamp<int64_t>(std::atomic_ref(span.min_bytes).exchange(live), 0, live));
  const auto high = static_cast<uint64_t>(std::max(std::atomic_ref(span.max_bytes).exchange(live), live));
  uint64_t mean = live;
  if (const Holding holding(span.lock, kMillisecond); holding) {
    sum_span(now_ns, live);
    if (span.summed_to_ns > span.start_ns) mean = span.byte_nanoseconds / (span.summed_to_ns - span.start_ns);
    span.start_ns = span.summed_to_ns;
    span.byte_nanoseconds = 0;
  }
  return {low, std::clamp(mean, low, high), high};
}

void start_live_span(uint64_t now_ns) {
  span = {};
  span.start_ns = span.summed_to_ns = now_ns;
  span.min_bytes = span.max_bytes = trace::process->heap.live_bytes;
}

}  // namespace libstat
