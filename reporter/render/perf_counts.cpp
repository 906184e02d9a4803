#include "reporter/render/perf_counts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "reporter/model/arithmetic.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

constexpr size_t kPerfEventCount = std::size(kPerfEvents);

void add_perf_figures(PerfCounts& counts, const Figures& figures) {
  for (size_t i = 0; i < kPerfEventCount; i++) add_to(counts.values[i], figures[kPerfEvents[i].figure]);
}

// Takes a thread's part out of `rest`. A process and its threads are not read at one instant, so around an
// exec the threads can claim a little more than it has.
Figures take_thread_part(const Thread& thread, Figures& rest) {
  Figures part;
  for (const PerfEvent& event : kPerfEvents) {
    part[event.figure] = at_most(thread.figures[event.figure], rest[event.figure]);
    rest[event.figure] = excess(rest[event.figure], part[event.figure]);
  }
  return part;
}

bool is_beyond_cpus(const PerfCounts& interval, const Run& run) {
  const Observed& cpus = run.figures[Figure::cpu_count];
  constexpr Number kClockSkew = 1.1;
  return cpus && interval.cpu_seconds() > kClockSkew * *cpus * interval.elapsed_seconds;
}

void absorb(PerfCounts& interval, const PerfCounts& earlier) {
  interval.elapsed_seconds += earlier.elapsed_seconds;
  for (size_t i = 0; i < kPerfEventCount; i++)
    (kPerfEvents[i].is_peak ? raise_to : add_to)(interval.values[i], earlier.values[i]);
}

}  // namespace

PerfCounts perf_totals(const Run& run) {
  PerfCounts totals;
  totals.end_seconds = totals.elapsed_seconds =
      static_cast<double>(run.figures[Figure::total_wall_seconds].value_or(0));
  add_perf_figures(totals, run.figures);
  return totals;
}

std::vector<PerfCounts> perf_intervals(const Run& run, double interval_seconds) {
  const PerfCounts totals = perf_totals(run);
  std::vector<PerfCounts> intervals;
  PerfCounts open;
  std::array<Number, kPerfEventCount> reported{};
  double start_seconds = 0;
  // A process's counts arrive with its next sample, which may be several of a tree's intervals late. A run
  // that took more CPUs than it began with gives nothing to tell that by.
  const bool may_be_late = run.pid_count() > 1 && !is_beyond_cpus(totals, run);

  const auto add_reading = [&](size_t i, std::optional<Number> reading) {
    if (!reading || !totals.values[i]) return;
    // A peak reports nothing ahead, so this is its highest reading; for a total it is the latest.
    const Number since_reported = std::min(*reading, *totals.values[i]) - reported[i];
    open.values[i] = std::max(open.values[i].value_or(0), since_reported);
  };
  const auto close_at = [&](double seconds) {
    open.end_seconds = seconds;
    open.elapsed_seconds = seconds - std::exchange(start_seconds, seconds);
    for (size_t i = 0; i < kPerfEventCount; i++) {
      if (!kPerfEvents[i].is_peak) reported[i] += open.values[i].value_or(0);
    }
    while (!intervals.empty() && may_be_late && is_beyond_cpus(open, run)) {
      absorb(open, intervals.back());
      intervals.pop_back();
    }
    intervals.push_back(std::exchange(open, {}));
  };

  for (TimelinePoint point : run.timeline) {
    point.seconds -= run.processes.front().start_seconds;
    for (size_t i = 0; i < kPerfEventCount; i++) add_reading(i, kPerfEvents[i].on_timeline(point));
    const bool is_due =
        std::floor(point.seconds / interval_seconds) > std::floor(start_seconds / interval_seconds);
    if (is_due && point.seconds < totals.end_seconds - 1e-6) close_at(point.seconds);
  }
  for (size_t i = 0; i < kPerfEventCount; i++) {
    if (!kPerfEvents[i].is_peak || intervals.empty()) add_reading(i, totals.values[i]);
  }
  close_at(totals.end_seconds);
  return intervals;
}

std::vector<PerfCounts> perf_threads(const Run& run) {
  std::vector<PerfCounts> threads;
  std::map<std::string, size_t> index;
  const PerfCounts totals = perf_totals(run);
  const auto add = [&](const std::string& name, int32_t tid, const Figures& figures) {
    const auto [entry, is_new] = index.emplace(fmt::format("{}-{}", name, tid), threads.size());
    if (is_new) threads.push_back({entry->first, totals.end_seconds, totals.elapsed_seconds, {}});
    add_perf_figures(threads[entry->second], figures);
  };
  const auto name_of = [](const Thread& thread) { return thread.tid ? thread.name : "folded"; };
  for (const Process& process : run.processes) {
    const int32_t pid = process.pid.value_or(0);
    // The first thread is the one that lives through an exec, so it is served last.
    Figures rest = process.figures;
    for (const Thread& thread : process.threads) add(name_of(thread), thread.tid.value_or(pid), {});
    for (size_t i = process.threads.size(); i-- > 0;) {
      const Thread& thread = process.threads[i];
      add(name_of(thread), thread.tid.value_or(pid), take_thread_part(thread, rest));
    }
    if (process.threads.empty()) {
      add(program_name(process.command), pid, rest);
    } else if (process.threads.size() == 1 || process.end.kind == EndKind::exited ||
               process.end.kind == EndKind::replaced) {
      // The threads were read as the image ended, so this is the kernel clearing it away.
      add(process.threads[0].name, process.threads[0].tid.value_or(pid), rest);
    } else {
      add("unattributed", pid, rest);
    }
  }
  return threads;
}

}  // namespace libstat
