#include "reporter/model/combine.h"

#include <map>

#include "reporter/model/derived.h"
#include "reporter/model/findings.h"
#include "reporter/model/merge.h"
#include "reporter/model/notes.h"

namespace libstat {
namespace {

using enum Figure;

// A change, at some time, to a sum over whatever exists then.
struct Change {
  double seconds;
  Number amount;
};

// At equal times, what ends goes before what starts.
void sort_changes(std::vector<Change>& changes) {
  std::sort(changes.begin(), changes.end(), [](const Change& a, const Change& b) {
    return std::tie(a.seconds, a.amount) < std::tie(b.seconds, b.amount);
  });
}

// A launcher such as taskset or cgexec sets the limits of the program that replaces it.
void combine_limits(Run& run) {
  for (const Figure figure : {cpu_count, memory_limit_bytes}) {
    Observed limit;
    for (const Process& process : run.processes) {
      if (process.end.kind != EndKind::replaced) raise_to(limit, process.figures[figure]);
    }
    if (limit) run.figures[figure] = limit;
  }
}

void combine_tasks(Run& run) {
  Figures& figures = run.figures;
  std::vector<Change> changes;
  for (const Process& process : run.processes) {
    // The thread that calls exec goes on as the next image's first.
    const bool continues = process.replaces_id && &process != &run.processes.front();
    add_to(figures[task_count], process.figures[task_count].value_or(1) - (continues ? 1 : 0));
    raise_to(figures[peak_task_count], process.figures[peak_task_count]);
    if (process.threads.empty())
      changes.insert(changes.end(), {{process.start_seconds, 1}, {process.last_seen_seconds, -1}});
    for (const Thread& thread : process.threads) {
      if (!thread.start_seconds) continue;
      changes.insert(changes.end(), {{*thread.start_seconds, 1},
                                     {thread.end_seconds.value_or(process.last_seen_seconds), -1}});
    }
  }
  if (!figures[peak_task_count]) return figures[task_count].reset();
  sort_changes(changes);
  Number running = 0;
  for (const Change& change : changes) raise_to(figures[peak_task_count], running += change.amount);
  figures[peak_task_count] = at_most(figures[peak_task_count], figures[task_count]);
  figures[work_balance] = work_balance_of(run.processes);
}

// How busy a process was, as a whole number so that sums of weights are exact.
Number busy_weight(const Process& process) {
  const Observed cpus = quotient(process.figures[total_cpu_seconds], process.figures[total_wall_seconds]);
  return 1 + Number(nearest_count(1e6L * std::min<Number>(cpus.value_or(0), 1e4)));
}

// Each moment of the run is shared among the processes that exist then, by how busy each was. A process's
// phases shrink to fit its share, and MUT is the rest.
void share_wall_time(Run& run) {
  std::vector<Change> changes;
  for (const Process& process : run.processes) {
    changes.insert(changes.end(), {{process.start_seconds, busy_weight(process)},
                                   {process.last_seen_seconds, -busy_weight(process)}});
  }
  sort_changes(changes);
  // The seconds that one unit of weight has earned by each change.
  std::vector<Number> earned(changes.size());
  Number weight = 0;
  for (size_t i = 1; i < changes.size(); i++) {
    weight += changes[i - 1].amount;
    earned[i] = earned[i - 1] + quotient(changes[i].seconds - changes[i - 1].seconds, weight).value_or(0);
  }
  const auto earned_by = [&](double seconds) {
    const auto is_earlier = [&](const Change& change) { return change.seconds < seconds; };
    return earned[static_cast<size_t>(std::partition_point(changes.begin(), changes.end(), is_earlier) -
                                      changes.begin())];
  };

  Figures& figures = run.figures;
  for (const Process& process : run.processes) {
    const Number share =
        busy_weight(process) * (earned_by(process.last_seen_seconds) - earned_by(process.start_seconds));
    const Number scale = at_most(quotient(share, process.figures[total_wall_seconds]), 1).value_or(0);
    for (const Figure part : {init_wall_seconds, small_wall_seconds, large_wall_seconds,
                              allocator_wall_seconds, profiler_wall_seconds, exit_wall_seconds}) {
      if (process.figures[part]) add_to(figures[part], *process.figures[part] * scale);
    }
  }
  figures[mutator_wall_seconds] = figures[total_wall_seconds];
  for (const Figure part :
       {init_wall_seconds, allocator_wall_seconds, profiler_wall_seconds, exit_wall_seconds}) {
    figures[mutator_wall_seconds] = excess(figures[mutator_wall_seconds], figures[part]);
  }
}

void combine_sizes(Run& run) {
  std::map<uint64_t, SizeClass> by_size;
  for (const Process& process : run.processes) {
    for (const SizeClass& sizes : process.sizes) {
      SizeClass& sum =
          by_size.try_emplace(sizes.min_bytes, SizeClass{sizes.min_bytes, sizes.max_bytes}).first->second;
      sum.allocation_count += sizes.allocation_count;
      sum.allocated_bytes += sizes.allocated_bytes;
    }
  }
  for (const auto& [min_bytes, sizes] : by_size) run.sizes.push_back(sizes);
}

// A process whose end nobody saw is taken to be there still, as in a copy of a live trace, unless the kernel
// has just been asked, or its parent is known to have outlived it.
void find_those_at_end(Run& run) {
  double end_seconds = 0;
  bool is_live = false;
  for (const Process& process : run.processes) {
    if (!process.is_folded) end_seconds = std::max(end_seconds, process.last_seen_seconds);
    is_live |= process.end.kind == EndKind::running;
  }
  std::map<uint32_t, double> known_end_seconds;
  for (Process& process : run.processes) {
    const EndKind kind = process.end.kind;
    const auto parent = known_end_seconds.find(process.parent_id.value_or(0));
    const bool is_outlived = parent != known_end_seconds.end() && parent->second > process.last_seen_seconds;
    if (kind != EndKind::unknown) known_end_seconds[process.id] = process.last_seen_seconds;
    const bool is_last = process.last_seen_seconds == end_seconds &&
                         (kind != EndKind::replaced || &process == &run.processes.back());
    process.is_there_at_end =
        run.processes.size() == 1 || kind == EndKind::running ||
        (!process.is_folded &&
         (is_last || (kind == EndKind::unknown && process.observed && !is_live && !is_outlived)));
  }
}

// Returns what merge_timelines() does.
Number combine_figures(Run& run) {
  const double start_seconds = run.processes.front().start_seconds;
  double end_seconds = start_seconds;
  for (const Process& process : run.processes) {
    end_seconds = std::max(end_seconds, process.last_seen_seconds);
    for (const FigureInfo& figure : kFigures) combine_figure(figure.figure, run.figures, process.figures);
  }
  run.figures[total_wall_seconds] = end_seconds - start_seconds;
  share_wall_time(run);
  combine_limits(run);
  combine_tasks(run);
  const Number unmeasured_bytes = merge_timelines(run, start_seconds, end_seconds);
  settle_timeline(run, start_seconds);
  derive_ratios(run.figures);
  return unmeasured_bytes;
}

}  // namespace

void combine_processes(Run& run) {
  find_those_at_end(run);
  Number unmeasured_bytes = 0;
  if (run.processes.size() == 1) {
    run.figures = run.processes[0].figures;
    run.timeline = run.processes[0].timeline;
  } else {
    unmeasured_bytes = combine_figures(run);
  }
  combine_sizes(run);
  gather_notes(run);
  if (auto note = sharing_note(run.figures[max_rss_bytes], unmeasured_bytes)) run.notes.push_back(*note);
  judge(run, run.processes);
}

}  // namespace libstat
