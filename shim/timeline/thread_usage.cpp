#include "shim/timeline/thread_usage.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "shim/platform/arithmetic.h"
#include "shim/platform/proc.h"

namespace libstat {
namespace {

// With more threads than this, reading /proc for those that hardly ran would take longer than they did.
constexpr uint32_t kManyThreads = 64;
// Fields of a `stat` file.
constexpr int kMinorFaultsField = 10, kMajorFaultsField = 12;

void update(uint64_t& field, uint64_t value) {
  if (value != format::kUnknown) store(field, value);
}

bool is_running(const format::ThreadRecord& record) {
  return load(record.tid) != 0 && load(record.end_ns) == 0;
}

// As the kernel's MAKE_THREAD_CPUCLOCK makes it, for the scheduler's clock.
clockid_t cpu_clock_of(int32_t tid) {
  constexpr uint32_t kPerThreadSchedulerClock = 6;
  return static_cast<clockid_t>(~static_cast<uint32_t>(tid) << 3 | kPerThreadSchedulerClock);
}

void refresh_from_stat(format::ThreadRecord& record, std::string_view stat) {
  const size_t open = stat.find('(');
  const size_t close = stat.rfind(')');
  if (close == std::string_view::npos || open >= close || close - open > sizeof record.name) return;
  std::fill(std::copy(&stat[open + 1], &stat[close], record.name), std::end(record.name), '\0');
  record.usage.page_faults =
      known_or_zero(stat_field(stat, kMinorFaultsField)) + known_or_zero(stat_field(stat, kMajorFaultsField));
}

}  // namespace

void refresh_thread_clock(const Thread& thread) {
  format::ThreadRecord& record = *thread.record;
  if (!is_running(record)) return;
  if (&thread != local.thread)
    return update(record.usage.cpu_ns, cpu_clock_ns(cpu_clock_of(load(record.tid))));
  update(record.usage.cpu_ns, cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID));
  if (rusage self{}; Kernel::call(SYS_getrusage, RUSAGE_THREAD, &self) == 0) {
    record.usage.page_faults = self.ru_minflt + self.ru_majflt;
    record.usage.context_switches = self.ru_nvcsw + self.ru_nivcsw;
  }
  // A thread that has never left its CPU has not moved to another.
  if (record.usage.context_switches == 0) record.usage.cpu_migrations = 0;
  Kernel::call(SYS_prctl, PR_GET_NAME, record.name);
}

void refresh_thread(const Thread& thread) {
  format::ThreadRecord& record = *thread.record;
  refresh_thread_clock(thread);
  if (!is_running(record) ||
      (load(trace::process->thread_count) > kManyThreads && record.usage.cpu_ns < kMillisecond))
    return;
  const bool is_self = &thread == local.thread;
  const int32_t tid = is_self ? 0 : load(record.tid);
  char buffer[2048];
  if (!is_self || record.usage.context_switches != 0) {
    const std::string_view sched = read_start(thread_file_path(tid, "sched").c_str(), buffer);
    update(record.usage.cpu_migrations, number_after(sched, "\nse.nr_migrations"));
    update(record.usage.context_switches, number_after(sched, "\nnr_switches"));
  }
  update(record.usage.run_queue_ns,
         nth_number(read_start(thread_file_path(tid, "schedstat").c_str(), buffer), 1));
  if (!is_self) refresh_from_stat(record, read_start(thread_file_path(tid, "stat").c_str(), buffer));
}

void refresh_every_thread() {
  for (const Thread* thread = load(all_threads); thread != nullptr; thread = thread->next)
    refresh_thread(*thread);
}

void ThreadDetails::advance(Slice& slice) {
  // Rounds take one part in this many of elapsed time, but are never further apart than the pause.
  constexpr uint64_t kParts = 1000, kLongestPauseNs = 10 * kSecond;
  // The last sample serves a short program.
  constexpr uint64_t kFirstPauseNs = 10 * kMillisecond;
  const uint64_t start_ns = now_ns();
  if (next_ == nullptr) {
    if (start_ns < std::max(due_ns_, trace::process->at_load.time_ns + kFirstPauseNs)) return;
    next_ = load(all_threads);
  }
  for (; next_ != nullptr && slice.has_time(); next_ = next_->next) refresh_thread(*next_);
  round_cost_ns_ += now_ns() - start_ns;
  if (next_ == nullptr)
    due_ns_ = start_ns + std::min(kParts * std::exchange(round_cost_ns_, 0), kLongestPauseNs);
}

}  // namespace libstat
