// docs/figures.md lists these thresholds.
#include "reporter/model/findings.h"

#include <fmt/core.h>

#include "reporter/model/arithmetic.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

using enum Figure;

// A cost must reach both of these to be worth a verdict.
constexpr Number kNotableSeconds = 0.05;
constexpr Number kNotableShareOfWall = 0.1;

constexpr Number kLockShare = 0.25;  // of the time that threads ran or waited for locks
constexpr uint64_t kFewestLockWaits = 3;
constexpr Number kNotableIdleShare = 0.05;  // of all threads' time
constexpr Number kAllocatorShare = 0.3;     // of CPU time
constexpr Number kQueueRatio = 0.4;         // run-queue time over CPU time
constexpr Number kLeastShareOfCpus = 0.15;  // that a program must use for its own threads to be the cause
// Where the cause lies outside the program, a machine that is busy for a while must not pass for it.
constexpr Number kOutsideQueueRatio = 3;
constexpr Number kOutsideQueueSeconds = 1;
constexpr Number kOutsideShareOfWall = 0.5;

constexpr Number kAdviceShare = 0.4;  // of RSS
constexpr Number kAdviceBytes = 8 << 20;
// RSS over what the heap once needed. Headers alone add a third to the smallest blocks.
constexpr Number kRetainedGrowth = 1.2;
constexpr Number kRetainedGrowthOnceEmpty = 1.5;

bool is_notable(Number seconds, const Figures& figures) {
  return seconds >= kNotableSeconds &&
         seconds >= kNotableShareOfWall * figures[total_wall_seconds].value_or(0);
}

// The time that all the threads lived. Where some have lost their own records, the most that it can be.
Number thread_seconds(const Process& process) {
  const Number lifetime = process.last_seen_seconds - process.start_seconds;
  Number seconds = 0;
  for (const Thread& thread : process.threads) {
    if (!thread.start_seconds) return lifetime * process.figures[peak_task_count].value_or(1);
    seconds += thread.end_seconds.value_or(process.last_seen_seconds) - *thread.start_seconds;
  }
  return seconds;
}

std::optional<Finding> lock_verdict(const Figures& figures, std::span<const Process> processes, Number cpu) {
  Number waited = figures[lock_wait_seconds].value_or(0);
  uint64_t wait_count = 0;
  Number idle = 0;
  Number lived = 0;
  for (const Process& process : processes) {
    // Those waits are endless, and have a line of their own.
    if (!process.hang.deadlocks.empty()) return std::nullopt;
    lived += thread_seconds(process);
    for (const Lock& lock : process.stacks.locks) {
      if (!lock.contended) {
        idle += lock.wait_seconds;
        continue;
      }
      wait_count += lock.wait_count;
      if (lock.kind == format::SyncKind::futex) waited += lock.wait_seconds;
    }
  }
  const Number working = *excess(cpu, figures[spinlock_wait_seconds]);
  const Observed share = quotient(waited, waited + working);
  // Threads that are short of CPUs also wait for locks, whenever a holder is set aside.
  if (!is_notable(waited, figures) || share < kLockShare || 2 * waited < figures[run_queue_seconds] ||
      std::max<Number>(wait_count, figures[lock_contended_count].value_or(0)) < kFewestLockWaits) {
    return std::nullopt;
  }
  lived = std::max(lived, waited + idle);
  const std::string idleness =
      idle < kNotableIdleShare * lived ? "" : fmt::format(", and {} idle", percent_text(idle / lived, 0));
  return Finding{
      "lock_contention",
      fmt::format(
          "lock contention: threads spent {} of their time waiting for locks{}. Try: statreport locks",
          percent_text(waited / lived, 0), idleness)};
}

std::optional<Finding> allocator_verdict(const Figures& figures, Number cpu) {
  const Observed share = quotient(figures[allocator_cpu_seconds], cpu);
  if (share < kAllocatorShare || !is_notable(*figures[allocator_cpu_seconds], figures)) return std::nullopt;
  return Finding{"allocator_bound",
                 fmt::format("about {} of the work is in the allocator. Try: statreport sites --by calls",
                             percent_text(share, 0))};
}

std::optional<Finding> queue_verdict(const Figures& figures, Number cpu) {
  const Number queued = figures[run_queue_seconds].value_or(0);
  if (!is_notable(queued, figures) || cpu < kNotableSeconds || !figures[cpu_count]) return std::nullopt;
  const bool wants_more_cpus =
      figures[peak_task_count] > figures[cpu_count] &&
      quotient(cpu + queued, figures[total_wall_seconds]) > figures[cpu_count] &&
      quotient(cpu, figures[total_wall_seconds]) > kLeastShareOfCpus * *figures[cpu_count];
  const Number least_queued = wants_more_cpus
                                  ? cpu * kQueueRatio
                                  : std::max({cpu * kOutsideQueueRatio, kOutsideQueueSeconds,
                                              kOutsideShareOfWall * figures[total_wall_seconds].value_or(0)});
  if (queued < least_queued) return std::nullopt;
  const std::string cause = wants_more_cpus
                                ? fmt::format("up to {} on {}", counted(*figures[peak_task_count], "thread"),
                                              counted(*figures[cpu_count], "CPU"))
                                : "other programs or a quota took it";
  return Finding{"cpu_starved", fmt::format("threads spent {} of their time waiting for a CPU: {}",
                                            percent_text(quotient(queued, queued + cpu), 0), cause)};
}

std::optional<Finding> find_verdict(const Figures& figures, std::span<const Process> processes) {
  const Observed cpu = excess(figures[total_cpu_seconds], figures[profiler_cpu_seconds]);
  if (!cpu) return std::nullopt;
  if (auto verdict = lock_verdict(figures, processes, *cpu)) return verdict;
  if (auto verdict = allocator_verdict(figures, *cpu)) return verdict;
  return queue_verdict(figures, *cpu);
}

std::string_view mapping_step(const Process& process) {
  constexpr std::pair<std::string_view, std::string_view> kRuntimes[] = {
      {"python", "PYTHONMALLOC=malloc, which makes Python's objects heap blocks"},
      {"php", "USE_ZEND_ALLOC=0, which makes PHP's objects heap blocks"},
      {"node", "node --heap-prof, for the JavaScript heap"},
      {"java", "jcmd PID GC.class_histogram, for the Java heap"},
  };
  for (const auto& [runtime, step] : kRuntimes) {
    if (program_name(process.command).starts_with(runtime)) return step;
    // A script that renames itself still has its interpreter's code.
    for (const Module& module : process.stacks.modules) {
      if (base_name(module.path).starts_with(runtime)) return step;
    }
  }
  return "the mapping sites in `statreport memory`";
}

// False where RSS merely stayed at the height that the live heap had taken it to.
bool has_outgrown_heap(const Figures& figures) {
  const Number peak = figures[max_live_bytes].value_or(0);
  const Observed data = excess(excess(figures[breakdown_rss_bytes], figures[breakdown_file_bytes]),
                               figures[breakdown_profiler_bytes]);
  const bool is_emptied = figures[breakdown_live_bytes] < peak / 100;
  return data >= (is_emptied ? kRetainedGrowthOnceEmpty : kRetainedGrowth) *
                     (peak + figures[max_slop_bytes].value_or(0));
}

std::optional<Finding> find_advice(const Figures& figures, std::span<const Process> processes) {
  const Figure part = figures[breakdown_retained_bytes] > figures[breakdown_mapped_bytes]
                          ? breakdown_retained_bytes
                          : breakdown_mapped_bytes;
  const Observed share = quotient(figures[part], figures[breakdown_rss_bytes]);
  if (share < kAdviceShare || figures[part] < kAdviceBytes) return std::nullopt;
  if (part == breakdown_retained_bytes && !has_outgrown_heap(figures)) return std::nullopt;
  const Process& holder = *std::max_element(
      processes.begin(), processes.end(),
      [&](const Process& a, const Process& b) { return a.figures[part] < b.figures[part]; });
  if (part == breakdown_mapped_bytes) {
    return Finding{"memory_mapped",
                   fmt::format("{} of peak RSS is in the program's own mappings, outside the heap. Try: {}",
                               percent_text(share, 0), mapping_step(holder))};
  }
  const std::string allocator = holder.allocator.value_or("the allocator");
  const std::string cause = 2 * figures[freed_bytes].value_or(0) < figures[part]
                                ? "padding and bookkeeping of " + allocator
                                : fmt::format("freed memory that {} kept", allocator);
  return Finding{"memory_retained",
                 fmt::format("{} of peak RSS is {}. Try: statreport bench --allocators glibc,mimalloc",
                             percent_text(share, 0), cause)};
}

}  // namespace

void judge(Account& account, std::span<const Process> processes) {
  account.verdict = find_verdict(account.figures, processes);
  account.advice = find_advice(account.figures, processes);
}

}  // namespace libstat
