#include "reporter/model/sharing.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "reporter/model/arithmetic.h"

namespace libstat {
namespace {

using SharingSteps = std::vector<SharedHeap>;

Number inherited_by(const Process& process) {
  return process.figures[Figure::inherited_bytes].value_or(0);
}

// What two holders have between them.
SharedBytes held_by_either(const SharedBytes& a, const SharedBytes& b) {
  return {std::max(a.least, b.least), std::max(a.likely, b.likely), a.most + b.most};
}

void add_step(SharingSteps& steps, double seconds, const SharedBytes& bytes) {
  if (!steps.empty() && seconds <= steps.back().seconds) {
    steps.back().bytes = bytes;
  } else if (steps.empty() || bytes != steps.back().bytes) {
    steps.push_back({seconds, bytes});
  }
}

// How much a process keeps of the `bytes` that it held at `from`. Its heap's running minimum is the most.
SharingSteps kept_between(const Process& process, Number bytes, double from, double until) {
  const std::vector<TimelinePoint>& timeline = process.timeline;
  SharedBytes kept{bytes, bytes, bytes};
  SharingSteps steps{{from, kept}};
  const auto first = std::partition_point(timeline.begin(), timeline.end(),
                                          [&](const TimelinePoint& point) { return point.seconds <= from; });
  const Number freed_before = first == timeline.begin() ? 0 : freed_bytes_by(process, first[-1]);
  double start = first == timeline.begin() ? process.start_seconds : first[-1].seconds;
  for (auto point = first; point != timeline.end() && start < until; start = point++->seconds) {
    const Number live = point->live_bytes.value_or(0);
    // In the interval that holds `from`, a dip may be from before the bytes were allocated. It probably came
    // after, if the process began that interval with as many.
    const bool is_after = start >= from;
    const bool held_at_start = point != timeline.begin() && point[-1].live_bytes.value_or(0) >= bytes;
    const Number lowest = is_after || held_at_start ? point->min_live_bytes.value_or(0) : live;
    kept.least = std::min(kept.least, *excess(bytes, freed_bytes_by(process, *point) - freed_before));
    add_step(steps, start, kept);

    // A sweep counts the process at its mean during the interval, but whole at its peak.
    const Number mean_kept = point->mean_live_bytes.value_or(0) - (live - lowest);
    const double peak = static_cast<double>(process.figures[Figure::max_live_at_seconds].value_or(0));
    kept.likely = std::min(kept.likely, std::max(mean_kept, lowest));
    add_step(steps, peak > start && peak <= point->seconds ? peak : start, kept);
    if (point->seconds > until) break;
    kept.most = std::min(kept.most, is_after ? lowest : live);
    kept.likely = std::min(kept.likely, lowest);
    add_step(steps, point->seconds, kept);
  }
  return steps;
}

// What a later fork was handed of them. An interval's mean says nothing of one moment in it.
SharedBytes kept_until(const Process& process, Number bytes, double from, double until) {
  const SharedBytes kept = kept_between(process, bytes, from, until).back().bytes;
  return {kept.least, kept.most, kept.most};
}

// A process and the forks below it.
struct ForkLine {
  std::optional<size_t> forker;
  std::vector<size_t> forks;  // in start order
  double end_seconds = 0;
  Number freed_bytes = 0;
  SharedBytes with_siblings;  // with those whose lines outlive this one
};

class SharingFinder {
 public:
  explicit SharingFinder(std::span<const Process> processes)
      : processes_(processes), lines_(processes.size()), shared_(processes.size()) {}

  std::vector<SharingSteps> find() {
    link_lines();
    for (size_t i = 0; i < processes_.size(); i++) {
      if (lines_[i].forker) shared_[i] = shared_with_others(i);
      share_among_forks(i);
    }
    return std::move(shared_);
  }

 private:
  void link_lines() {
    std::unordered_map<uint32_t, size_t> index_of_id;
    for (size_t i = 0; i < processes_.size(); i++) {
      const Process& process = processes_[i];
      lines_[i].end_seconds = process.present_until_seconds();
      lines_[i].freed_bytes = process.figures[Figure::freed_bytes].value_or(0);
      if (process.forked && process.parent_id && index_of_id.contains(*process.parent_id)) {
        lines_[i].forker = index_of_id[*process.parent_id];
        lines_[*lines_[i].forker].forks.push_back(i);
      }
      index_of_id[process.id] = i;
    }
    for (size_t i = processes_.size(); i-- > 0;) {
      if (!lines_[i].forker) continue;
      ForkLine& above = lines_[*lines_[i].forker];
      above.end_seconds = std::max(above.end_seconds, lines_[i].end_seconds);
      above.freed_bytes += lines_[i].freed_bytes;
    }
  }

  // Of the siblings that outlive a fork, the nearest on each side has most in common with it.
  void share_among_forks(size_t forker) {
    const auto share = [&](size_t fork, size_t survivor) {
      const Process& earlier = processes_[std::min(fork, survivor)];
      const Process& later = processes_[std::max(fork, survivor)];
      SharedBytes common =
          kept_until(processes_[forker], inherited_by(earlier), earlier.start_seconds, later.start_seconds);
      common.least = *excess(common.least, lines_[survivor].freed_bytes);
      common.likely = std::min(common.likely, inherited_by(later));
      lines_[fork].with_siblings = held_by_either(lines_[fork].with_siblings, common);
    };
    std::vector<size_t> survivors;
    for (const size_t fork : lines_[forker].forks) {
      while (!survivors.empty() && lines_[survivors.back()].end_seconds <= lines_[fork].end_seconds) {
        share(survivors.back(), fork);
        survivors.pop_back();
      }
      if (!survivors.empty()) share(fork, survivors.back());
      survivors.push_back(fork);
    }
  }

  // What the forker inherited in its turn, and passed on, stays shared after the forker has gone.
  [[nodiscard]] SharingSteps shared_beyond(size_t forker, double fork_seconds) const {
    SharingSteps steps;
    const Process& process = processes_[forker];
    if (shared_[forker].empty()) return {{fork_seconds, {}}};
    const Number inherited = inherited_by(process);
    const SharedBytes passed = kept_until(process, inherited, process.start_seconds, fork_seconds);
    for (const auto& [seconds, bytes] : shared_[forker]) {
      add_step(steps, std::max(seconds, fork_seconds),
               {*excess(bytes.least, inherited - passed.least), std::min(bytes.likely, passed.likely),
                std::min(bytes.most, passed.most)});
    }
    return steps;
  }

  [[nodiscard]] SharingSteps shared_with_others(size_t fork) const {
    const ForkLine& line = lines_[fork];
    const Process& forker = processes_[*line.forker];
    const double start = processes_[fork].start_seconds;
    SharingSteps kept = kept_between(forker, inherited_by(processes_[fork]), start, line.end_seconds);
    if (forker.present_until_seconds() < line.end_seconds) add_step(kept, forker.last_seen_seconds, {});
    const SharingSteps beyond = shared_beyond(*line.forker, start);

    std::vector<double> moments{start};
    for (const SharingSteps* source : {&std::as_const(kept), &beyond}) {
      for (const SharedHeap& step : *source) {
        if (step.seconds < line.end_seconds) moments.push_back(step.seconds);
      }
    }
    std::sort(moments.begin(), moments.end());
    SharingSteps steps;
    for (const double seconds : moments) {
      const auto bytes_of = [&](const SharingSteps& source) {
        const auto has_come = [&](const SharedHeap& step) { return step.seconds <= seconds; };
        return std::partition_point(source.begin() + 1, source.end(), has_come)[-1].bytes;
      };
      add_step(steps, seconds,
               held_by_either(line.with_siblings, held_by_either(bytes_of(kept), bytes_of(beyond))));
    }
    return steps;
  }

  std::span<const Process> processes_;
  std::vector<ForkLine> lines_;
  std::vector<SharingSteps> shared_;
};

}  // namespace

std::vector<std::vector<SharedHeap>> find_shared_heaps(std::span<const Process> processes) {
  return SharingFinder(processes).find();
}

Number freed_bytes_by(const Process& process, const TimelinePoint& point) {
  return *excess(inherited_by(process) + point.allocated_bytes.value_or(0), point.live_bytes.value_or(0));
}

}  // namespace libstat
