#include "shim/timeline/usage.h"

#include <algorithm>

#include "shim/platform/arithmetic.h"
#include "shim/timeline/thread_usage.h"

namespace libstat {
namespace {

using format::kUnknown;

// The cycle counter against the clock. A fork keeps it.
struct TickRate {
  uint64_t first_ticks, first_ns;
  // Since then, as of the last reading of the precise clock.
  uint64_t ticks, ns;
};
TickRate tick_rate;

void merge(CallTimes& total, const CallTimes& times) {
  total.weight += load(times.weight);
  total.weighted_ticks += load(times.weighted_ticks);
  total.outlier_ticks += load(times.outlier_ticks);
  total.max_ticks = std::max(total.max_ticks, load(times.max_ticks));
}

// The weighted mean of the timed calls, times the exact number of calls.
uint64_t estimate_ticks(const CallTimes& times, uint64_t call_count) {
  if (times.weight == 0) return 0;
  return scaled(at_least_zero(times.weighted_ticks), call_count, times.weight) + times.outlier_ticks;
}

void estimate_allocator_time(format::Usage& usage, const Totals& totals) {
  usage.small_calls_ns = usage.large_calls_ns = kUnknown;
  if (!clocks.has_ticks) return;
  TickRate rate = tick_rate;
  if (const uint64_t ticks = arch::ticks(); is_clock_precise() && ticks > rate.first_ticks) {
    rate.ticks = ticks - rate.first_ticks;
    rate.ns = now_ns() - rate.first_ns;
    tick_rate = rate;
  }
  const auto to_ns = [&](uint64_t ticks) { return scaled(ticks, rate.ns, rate.ticks); };
  const uint64_t small_calls = left_of(totals.call_count(), totals.large_call_count);
  const uint64_t large_frees = left_of(totals.large_call_count, totals.large_allocation_count);
  const uint64_t small_frees =
      std::min(small_calls, left_of(totals.free_count, totals.resize_count + large_frees));
  if (totals.allocation_times.weight + totals.free_times.weight != 0) {
    usage.small_calls_ns = to_ns(estimate_ticks(totals.allocation_times, small_calls - small_frees) +
                                 estimate_ticks(totals.free_times, small_frees));
    store(trace::process->max_small_pause_ns,
          to_ns(std::max(totals.allocation_times.max_ticks, totals.free_times.max_ticks)));
  }
  if (totals.large_times.weight != 0) {
    usage.large_calls_ns = to_ns(estimate_ticks(totals.large_times, totals.large_call_count));
    store(trace::process->max_large_pause_ns, to_ns(totals.large_times.max_ticks));
  }
  if (small_calls == 0) usage.small_calls_ns = 0;
  if (totals.large_call_count == 0) usage.large_calls_ns = 0;
}

format::Tally sum_classes(const format::SizeCounters& sizes, size_t first, size_t end) {
  format::Tally sum{};
  for (size_t size_class = first; size_class < end; size_class++) {
    const format::Tally tally = sizes.total_while_running(size_class);
    sum.count += tally.count;
    sum.bytes += tally.bytes;
  }
  return sum;
}

}  // namespace

format::Tally allocated_by(const format::HeapCounters& counters) {
  return sum_classes(counters.sizes, 0, format::kClassCount);
}

void Totals::add(const Thread& thread) {
  const format::ThreadRecord& record = *thread.record;
  resize_count += load(record.heap.resize_count);
  large_call_count += load(record.heap.large_call_count);
  free_count += record.heap.frees.load().value();
  const format::Tally small = sum_classes(record.heap.sizes, 0, format::kSmallClassCount);
  const format::Tally large = sum_classes(record.heap.sizes, format::kSmallClassCount, format::kClassCount);
  large_allocation_count += large.count;
  allocated.count += small.count + large.count;
  allocated.bytes += small.bytes + large.bytes;
  copied_bytes += load(record.heap.copied_bytes);
  yield_count += load(record.sync.yield_count);
  for (const format::SyncCounters& kind : record.sync.kinds) spin_count += load(kind.spin_count);
  for (const auto kind : {format::SyncKind::mutex, format::SyncKind::rwlock, format::SyncKind::spinlock})
    contended_count += load(record.sync.kinds[static_cast<size_t>(kind)].contended_count);
  merge(allocation_times, thread.timing.allocation_times);
  merge(free_times, thread.timing.free_times);
  merge(large_times, thread.timing.large_times);
  profiler_ns += load(thread.overhead.profiler_ns);
  const uint64_t migrations = load(record.usage.cpu_migrations);
  const uint64_t earlier_migrations = load(record.earlier.usage.cpu_migrations);
  if (migrations != kUnknown || earlier_migrations != 0)
    cpu_migrations = known_or_zero(cpu_migrations) + known_or_zero(migrations) + earlier_migrations;
}

Totals sum_all_threads() {
  Totals totals;
  for (const Thread* thread = load(all_threads); thread != nullptr; thread = thread->next)
    totals.add(*thread);
  return totals;
}

bool ThreadSweep::advance(Slice& slice) {
  if (next_ == nullptr) {
    totals_ = {};
    next_ = load(all_threads);
  }
  for (; next_ != nullptr && slice.has_time(); next_ = next_->next) {
    refresh_thread_clock(*next_);
    totals_.add(*next_);
  }
  return next_ == nullptr;
}

void measure_clocks() {
  constexpr uint64_t kReads = 4, kLeastReadNs = 20, kMostReadNs = 2 * kMicrosecond;
  now_ns();
  const uint64_t start_ns = now_ns();
  for (uint64_t reads = 0; reads < kReads; reads++) tick_rate.first_ns = now_ns();
  clocks.read_cost_ns = std::clamp((tick_rate.first_ns - start_ns) / kReads, kLeastReadNs, kMostReadNs);
  tick_rate.first_ticks = arch::ticks();
}

format::Usage read_usage(const Totals& totals) {
  format::Usage usage{0, kUnknown, kUnknown, kUnknown, kUnknown, totals.cpu_migrations, 0, 0, 0};
  usage.profiler_ns = totals.profiler_ns + totals.call_count() * load(counting_picoseconds) / 1000;
  estimate_allocator_time(usage, totals);
  if (rusage self{}; Kernel::call(SYS_getrusage, RUSAGE_SELF, &self) == 0) {
    usage.system_ns = nanoseconds(self.ru_stime);
    usage.cpu_ns = nanoseconds(self.ru_utime) + usage.system_ns;
    usage.page_faults = self.ru_minflt + self.ru_majflt;
    usage.context_switches = self.ru_nvcsw + self.ru_nivcsw;
  }
  return usage;
}

void mark_moment(format::Usage& moment) {
  moment = read_usage(sum_all_threads());
  store(moment.time_ns, now_ns());
}

}  // namespace libstat
