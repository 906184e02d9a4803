#include "shim/timeline/balance.h"

#include <algorithm>
#include <utility>

#include "shim/memory/shadow.h"
#include "shim/platform/per_image.h"
#include "shim/platform/threading.h"

namespace libstat {
namespace {

constexpr int64_t HeapChange::*kChangeFields[] = {&HeapChange::bytes,        &HeapChange::slop_bytes,
                                                  &HeapChange::free_count,   &HeapChange::resize_count,
                                                  &HeapChange::copied_bytes, &HeapChange::large_call_count};
static_assert(std::size(kChangeFields) * sizeof(int64_t) == sizeof(HeapChange));

// Flushes closer together than this share one step of the span's sum.
constexpr uint64_t kSpanStepNs = 5 * kMicrosecond;

struct Span {
  uint64_t start_ns, summed_to_ns;
  // Bytes times nanoseconds need more than 64 bits, so each step adds its two halves apart.
  uint64_t sum_high, sum_low;
  int64_t min_bytes, max_bytes;
};
LIBSTAT_PER_IMAGE constinit Span span{};

template <class T>
T take_word(T& word, std::type_identity_t<T> value = 0) {
  return std::atomic_ref(word).exchange(value);
}

// Returns the total before.
template <class T>
T add_shared(T& total, std::type_identity_t<T> amount) {
  if (is_single_threaded()) return std::exchange(total, total + amount);
  return amount == 0 ? load(total) : fetch_add(total, amount);
}

// Live bytes change only at a flush, so they have held `live_bytes` since the last. Of threads that race, one
// adds the step.
void sum_span(uint64_t now_ns, int64_t live_bytes, uint64_t least_step_ns) {
  const uint64_t before_ns = load(span.summed_to_ns);
  if (now_ns <= before_ns + least_step_ns || !replace(span.summed_to_ns, before_ns, now_ns)) return;
  const auto product = static_cast<__uint128_t>(now_ns - before_ns) * std::max<int64_t>(live_bytes, 0);
  add_shared(span.sum_high, static_cast<uint64_t>(product >> 32));
  add_shared(span.sum_low, static_cast<uint32_t>(product));
}

// Another handler may come at any point, so each word moves in one step. Returns the highest balance that
// the calls reached.
[[gnu::cold]] int64_t add_deferred_calls(Thread& thread) {
  DeferredCalls& deferred = thread.batch.deferred;
  format::HeapCounters& counters = thread.record->heap;
  const uint64_t call_count = take_word(deferred.call_count);
  const int64_t high = counters.balance.value() + take_word(deferred.high_bytes);
  HeapChange change;
  for (const auto field : kChangeFields) change.*field = take_word(deferred.change.*field);
  for (size_t size_class = 0; size_class < format::kClassCount; size_class++) {
    counters.sizes.settled[size_class].count += take_word(deferred.allocated[size_class].count);
    counters.sizes.settled[size_class].bytes += take_word(deferred.allocated[size_class].bytes);
  }
  add_all_but_bytes(counters, change);
  counters.balance.room -= change.bytes;
  fetch_add(trace::process->lost.blocks, -call_count);
  return high;
}

BatchPolicy::Moment moment_at(uint64_t now_ns) {
  return {now_ns, load(trace::process->heap.peak_bytes), load(trace::process->running_thread_count)};
}

}  // namespace

void flush_balance(Thread& thread, uint64_t now_ns) {
  const shadow::WindowsClosed closed;
  if (closed.nested()) return;
  format::HeapTotals& totals = trace::process->heap;
  format::HeapCounters& counters = thread.record->heap;
  BatchState& batch = thread.batch;
  const int64_t deferred_high = batch.deferred.call_count != 0 ? add_deferred_calls(thread) : INT64_MIN;
  const int64_t balance = counters.balance.value();
  const int64_t slop = counters.slop_bytes;
  const bool is_limit_highest =
      counters.balance.limit != batch.flushed_limit_bytes && counters.balance.limit >= balance;
  const int64_t high = std::max(is_limit_highest ? counters.balance.limit : balance, deferred_high);

  // Each is noted as flushed next to its addition, in case a signal handler leaves by longjmp.
  const int64_t moved = balance - std::exchange(batch.flushed_bytes, balance);
  const int64_t others = add_shared(totals.live_bytes, moved) + moved - balance;
  const int64_t moved_slop = slop - std::exchange(batch.flushed_slop_bytes, slop);
  const int64_t others_slop = add_shared(totals.slop_bytes, moved_slop) + moved_slop - slop;

  if (raise_to(totals.peak_bytes, others + high)) {
    store(totals.slop_at_peak_bytes, others_slop + (is_limit_highest ? counters.slop_at_limit_bytes : slop));
    store(totals.peak_ns, now_ns);
    fetch_add(totals.peak_epoch, 1);
  }
  if (others + high > load(span.max_bytes)) store(span.max_bytes, others + high);
  if (others + balance < load(span.min_bytes)) store(span.min_bytes, others + balance);
  sum_span(now_ns, others + balance - moved, kSpanStepNs);

  const int64_t room = BatchPolicy::head_start_bytes(
      batch.threshold_bytes, moved,
      load(totals.peak_bytes) - (others + balance) > static_cast<int64_t>(load(totals.slack_bytes)));
  keep_order();
  counters.balance.set(balance + room, room);
  counters.slop_at_limit_bytes = slop;
  batch.flushed_limit_bytes = balance + room;
  batch.flush_above_bytes = balance + batch.threshold_bytes;
  batch.flushed_ns = now_ns;
}

void set_batch_threshold(Thread& thread, int64_t bytes, uint64_t now_ns) {
  if (bytes != thread.batch.threshold_bytes) {
    format::HeapTotals& totals = trace::process->heap;
    const auto change = static_cast<uint64_t>(bytes - std::exchange(thread.batch.threshold_bytes, bytes));
    const uint64_t slack = fetch_add(totals.slack_bytes, change) + change;
    if (load(trace::process->running_thread_count) > 1) raise_to(totals.max_slack_bytes, slack);
  }
  flush_balance(thread, now_ns);
}

void flush_overflow(Thread& thread, uint64_t now_ns) {
  BatchState& batch = thread.batch;
  set_batch_threshold(thread, batch.policy.after_overflow(batch.threshold_bytes, moment_at(now_ns)), now_ns);
}

void flush_on_time(Thread& thread, uint64_t now_ns) {
  BatchState& batch = thread.batch;
  set_batch_threshold(thread, batch.policy.after_time(batch.threshold_bytes, moment_at(now_ns)), now_ns);
}

void count_large_bytes(int64_t change_bytes) {
  format::HeapTotals& totals = trace::process->heap;
  raise_to(totals.max_large_live_bytes, fetch_add(totals.large_live_bytes, change_bytes) + change_bytes);
}

void add_all_but_bytes(format::HeapCounters& counters, const HeapChange& change) {
  arch::add_at_once(counters.slop_bytes, change.slop_bytes);
  counters.frees.limit += change.free_count;
  counters.resize_count += change.resize_count;
  counters.copied_bytes += change.copied_bytes;
  counters.large_call_count += change.large_call_count;
}

void defer_call(Thread& thread, const HeapChange& change, std::optional<size_t> allocated_bytes) {
  DeferredCalls& deferred = thread.batch.deferred;
  fetch_add(trace::process->lost.blocks, 1);
  for (const auto field : kChangeFields) fetch_add(deferred.change.*field, change.*field);
  raise_to(deferred.high_bytes, load(deferred.change.bytes));
  if (allocated_bytes) {
    format::Tally& tally = deferred.allocated[format::class_of(*allocated_bytes)];
    fetch_add(tally.count, 1);
    fetch_add(tally.bytes, *allocated_bytes);
  }
  fetch_add(deferred.call_count, 1);
  shadow::close_windows(thread);
}

LiveSpan close_live_span(uint64_t now_ns) {
  const int64_t live = std::max<int64_t>(0, load(trace::process->heap.live_bytes));
  const auto low = static_cast<uint64_t>(std::clamp<int64_t>(take_word(span.min_bytes, live), 0, live));
  const auto high = static_cast<uint64_t>(std::max(take_word(span.max_bytes, live), live));
  sum_span(now_ns, live, 0);
  const uint64_t end_ns = load(span.summed_to_ns);
  const uint64_t length_ns = end_ns - std::exchange(span.start_ns, end_ns);
  const __uint128_t sum =
      (static_cast<__uint128_t>(take_word(span.sum_high)) << 32) + take_word(span.sum_low);
  const auto mean = static_cast<uint64_t>(length_ns == 0 ? live : sum / length_ns);
  return {low, std::clamp(mean, low, high), high};
}

void start_live_span(uint64_t now_ns) {
  span.start_ns = span.summed_to_ns = now_ns;
  span.min_bytes = span.max_bytes = trace::process->heap.live_bytes;
}

}  // namespace libstat
