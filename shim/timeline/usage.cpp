#include "shim/timeline/usage.h"

#include <sys/prctl.h>

#include <algorithm>

#include "shim/platform/proc.h"

namespace libstat {
namespace {

using format::kUnknown;

uint64_t first_ticks, first_ticks_ns;

uint64_t known(uint64_t value) {
  return value == kUnknown ? 0 : value;
}

void update(uint64_t& field, uint64_t value) {
  if (value != kUnknown) store(field, value);
}

void merge(CallTimes& total, const CallTimes& times) {
  total.weight += load(times.weight);
  total.weighted_ticks += load(times.weighted_ticks);
  total.outlier_ticks += load(times.outlier_ticks);
  total.max_ticks = std::max(total.max_ticks, load(times.max_ticks));
}

// The weighted mean of the timed calls, times the exact number of calls.
uint64_t estimate_ticks(const CallTimes& times, uint64_t call_count) {
  if (times.weight == 0) return 0;
  return static_cast<uint64_t>(static_cast<__uint128_t>(std::max<int64_t>(times.weighted_ticks, 0)) *
                               call_count / times.weight) +
         times.outlier_ticks;
}

struct Calls {
  uint64_t frees = 0, resizes = 0, large = 0, large_allocations = 0;
  CallTimes allocation_times{}, free_times{}, large_times{};
};

void estimate_allocator_time(format::Usage& usage, const Calls& calls, uint64_t call_count) {
  usage.small_calls_ns = usage.large_calls_ns = kUnknown;
  if (!clocks.has_ticks) return;
  // Nanoseconds a tick, with 32 bits of fraction.
  static uint64_t tick_length = 0;
  if (const uint64_t ticks = arch::ticks(); is_clock_precise() && ticks > first_ticks) {
    store(tick_length, static_cast<uint64_t>((static_cast<__uint128_t>(now_ns() - first_ticks_ns) << 32) /
                                             (ticks - first_ticks)));
  }
  const auto to_ns = [&](uint64_t ticks) {
    return static_cast<uint64_t>(static_cast<__uint128_t>(ticks) * load(tick_length) >> 32);
  };
  const uint64_t small_calls = call_count - std::min(calls.large, call_count);
  const uint64_t large_frees = calls.large - std::min(calls.large, calls.large_allocations);
  const uint64_t small_frees =
      std::min(small_calls, calls.frees - std::min(calls.frees, calls.resizes + large_frees));
  if (calls.allocation_times.weight + calls.free_times.weight != 0) {
    usage.small_calls_ns = to_ns(estimate_ticks(calls.allocation_times, small_calls - small_frees) +
                                 estimate_ticks(calls.free_times, small_frees));
    store(trace::process->max_small_pause_ns,
          to_ns(std::max(calls.allocation_times.max_ticks, calls.free_times.max_ticks)));
  }
  if (calls.large_times.weight != 0) {
    usage.large_calls_ns = to_ns(estimate_ticks(calls.large_times, calls.large));
    store(trace::process->max_large_pause_ns, to_ns(calls.large_times.max_ticks));
  }
  if (small_calls == 0) usage.small_calls_ns = 0;
  if (calls.large == 0) usage.large_calls_ns = 0;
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

void refresh_self(format::ThreadRecord& record) {
  rusage self{};
  if (Kernel::call(SYS_getrusage, RUSAGE_THREAD, &self) == 0) {
    record.usage.page_faults = self.ru_minflt + self.ru_majflt;
    record.usage.context_switches = self.ru_nvcsw + self.ru_nivcsw;
  }
  Kernel::call(SYS_prctl, PR_GET_NAME, record.name);
}

void refresh_from_stat(format::ThreadRecord& record, std::string_view stat) {
  const size_t open = stat.find('(');
  const size_t close = stat.rfind(')');
  if (close == std::string_view::npos || open >= close || close - open > sizeof record.name) return;
  std::fill(std::copy(&stat[open + 1], &stat[close], record.name), std::end(record.name), '\0');
  record.usage.page_faults = known(stat_field(stat, 10)) + known(stat_field(stat, 12));
}

}  // namespace

format::Tally allocated_by(const format::HeapCounters& counters) {
  return sum_classes(counters.sizes, 0, format::kClassCount);
}

void measure_clocks() {
  now_ns();
  const uint64_t start_ns = now_ns();
  for (int reads = 0; reads < 4; reads++) first_ticks_ns = now_ns();
  clocks.read_cost_ns = std::clamp<uint64_t>((first_ticks_ns - start_ns) / 4, 20, 2 * kMicrosecond);
  first_ticks = arch::ticks();
}

format::Usage read_usage(Totals& totals) {
  format::Usage usage{0, kUnknown, kUnknown, kUnknown, kUnknown, kUnknown, 0, 0, 0};
  Calls calls;
  for (const Thread* thread = load(all_threads); thread != nullptr; thread = thread->next) {
    const format::ThreadRecord& record = *thread->record;
    calls.resizes += load(record.heap.resize_count);
    calls.large += load(record.heap.large_call_count);
    calls.frees += record.heap.frees.load().value();
    const format::Tally small = sum_classes(record.heap.sizes, 0, format::kSmallClassCount);
    const format::Tally large = sum_classes(record.heap.sizes, format::kSmallClassCount, format::kClassCount);
    calls.large_allocations += large.count;
    totals.allocated.count += small.count + large.count;
    totals.allocated.bytes += small.bytes + large.bytes;
    totals.copied_bytes += load(record.heap.copied_bytes);
    totals.yield_count += load(record.sync.yield_count);
    for (const format::SyncCounters& kind : record.sync.kinds) totals.spin_count += load(kind.spin_count);
    for (const auto kind : {format::SyncKind::mutex, format::SyncKind::rwlock, format::SyncKind::spinlock}) {
      totals.contended_count += load(record.sync.kinds[static_cast<size_t>(kind)].contended_count);
    }
    merge(calls.allocation_times, thread->timing.allocation_times);
    merge(calls.free_times, thread->timing.free_times);
    merge(calls.large_times, thread->timing.large_times);
    usage.profiler_ns += load(thread->overhead.profiler_ns);
    if (const uint64_t migrations = load(record.usage.cpu_migrations); migrations != kUnknown) {
      usage.cpu_migrations = known(usage.cpu_migrations) + migrations;
    }
    if (const uint64_t earlier = load(record.earlier.usage.cpu_migrations); earlier != 0) {
      usage.cpu_migrations = known(usage.cpu_migrations) + earlier;
    }
  }
  totals.call_count = totals.allocated.count + calls.frees - calls.resizes;
  usage.profiler_ns += totals.call_count * load(counting_picoseconds) / 1000;
  estimate_allocator_time(usage, calls, totals.call_count);

  if (rusage self{}; Kernel::call(SYS_getrusage, RUSAGE_SELF, &self) == 0) {
    usage.system_ns = nanoseconds(self.ru_stime);
    usage.cpu_ns = nanoseconds(self.ru_utime) + usage.system_ns;
    usage.page_faults = self.ru_minflt + self.ru_majflt;
    usage.context_switches = self.ru_nvcsw + self.ru_nivcsw;
  }
  return usage;
}

void mark_moment(format::Usage& moment) {
  Totals totals;
  moment = read_usage(totals);
  store(moment.time_ns, now_ns());
}

void refresh_thread(const Thread& thread, bool thorough, std::span<char> buffer) {
  format::ThreadRecord& record = *thread.record;
  const int32_t tid = load(record.tid);
  const bool is_self = &thread == local.thread;
  if (tid == 0 || load(record.end_ns) != 0) return;
  // How the kernel names the CPU clock of a thread.
  const auto clock = static_cast<clockid_t>(~static_cast<uint32_t>(tid) << 3 | 6);
  update(record.usage.cpu_ns, cpu_clock_ns(is_self ? CLOCK_THREAD_CPUTIME_ID : clock));
  if (is_self) refresh_self(record);
  // A thread that has never left its CPU has not moved to another.
  const bool has_stayed = is_self && record.usage.context_switches == 0;
  if (has_stayed) record.usage.cpu_migrations = 0;
  // With many threads, reading /proc for those that hardly ran would take longer than they did.
  const bool is_negligible = load(trace::process->thread_count) > 64 && record.usage.cpu_ns < kMillisecond;
  if (!thorough || is_negligible) return;
  if (!has_stayed) {
    const std::string_view sched = read_thread_file(is_self ? 0 : tid, "sched", buffer);
    update(record.usage.cpu_migrations, number_after(sched, "\nse.nr_migrations"));
    update(record.usage.context_switches, number_after(sched, "\nnr_switches"));
  }
  update(record.usage.run_queue_ns, nth_number(read_thread_file(is_self ? 0 : tid, "schedstat", buffer), 1));
  if (!is_self) refresh_from_stat(record, read_thread_file(is_self ? 0 : tid, "stat", buffer));
}

}  // namespace libstat
