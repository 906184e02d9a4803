#include "reporter/model/run_sites.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include "reporter/model/arithmetic.h"

namespace libstat {
namespace {

// A process's sites are known only at its own peak. They stand for another moment if its heap stayed
// within this share of that peak all the while between.
constexpr Number kPlateauTolerance = 0.05;

// Blocks inherited over a fork belong to the parent's sites.
Number own_peak_bytes(const Process& process) {
  return process.figures[Figure::max_live_bytes].value_or(0) -
         process.figures[Figure::inherited_bytes].value_or(0);
}

bool holds_its_peak_at(const Process& process, Number seconds) {
  const auto peak_seconds = process.figures[Figure::max_live_at_seconds];
  const bool running = process.end.kind == EndKind::running;
  if (!peak_seconds || seconds < process.start_seconds || (seconds > process.last_seen_seconds && !running)) {
    return false;
  }
  if (seconds == *peak_seconds) return true;
  const Number from = std::min(*peak_seconds, seconds);
  const Number to = std::max(*peak_seconds, seconds);
  const Number floor_bytes =
      process.figures[Figure::max_live_bytes].value_or(0) - kPlateauTolerance * own_peak_bytes(process);
  const auto high = [&](std::optional<uint64_t> bytes) { return bytes.value_or(0) >= floor_bytes; };
  // An image starts at the very moment that the one it replaces was last seen, with nothing of its own yet.
  if (seconds == process.start_seconds) return false;
  Number previous_seconds = process.start_seconds;
  for (const TimelinePoint& point : process.timeline) {
    const Number start = std::exchange(previous_seconds, point.seconds);
    if (point.seconds > from && point.seconds < to &&
        !high(start > from ? point.min_live_bytes : point.live_bytes)) {
      return false;
    }
    // The moment itself has no sample. The heap was high then if it was on average, or before and after.
    if (start < seconds && seconds <= point.seconds && !high(point.mean_live_bytes) &&
        !(seconds > *peak_seconds && high(point.live_bytes))) {
      return false;
    }
  }
  return true;
}

// A fork's inherited blocks are at the sites of its parent's peak, if that is when it took them.
bool keeps_the_peak_of(const Process& parent, const Process& fork) {
  const Number floor_bytes = (1 - kPlateauTolerance) * fork.figures[Figure::inherited_bytes].value_or(0);
  for (const TimelinePoint& point : fork.timeline) {
    if (point.min_live_bytes.value_or(0) < floor_bytes) return false;
    if (point.seconds >= fork.figures[Figure::max_live_at_seconds]) break;
  }
  return holds_its_peak_at(parent, fork.start_seconds);
}

// Adds to `holders` each parent whose blocks one of them has kept.
std::vector<bool> with_forkers(const Run& run, std::vector<bool> holders,
                               bool (*keeps)(const Process& parent, const Process& fork)) {
  std::unordered_map<uint32_t, size_t> index_of_id;
  for (size_t i = 0; i < holders.size(); i++) index_of_id[run.processes[i].id] = i;
  for (size_t i = holders.size(); i-- > 0;) {
    const Process& fork = run.processes[i];
    const auto parent = index_of_id.find(fork.parent_id.value_or(0));
    if (!holders[i] || !fork.forked || parent == index_of_id.end()) continue;
    if (keeps(run.processes[parent->second], fork)) holders[parent->second] = true;
  }
  return holders;
}

// For each process, whether the sites at its own peak were live at the run's.
std::vector<bool> find_peak_holders(const Run& run) {
  const Observed& peak_seconds = run.figures[Figure::max_live_at_seconds];
  std::vector<bool> at_peak(run.processes.size());
  for (size_t i = 0; i < at_peak.size(); i++)
    at_peak[i] = peak_seconds && holds_its_peak_at(run.processes[i], *peak_seconds);
  return with_forkers(run, std::move(at_peak), keeps_the_peak_of);
}

// Whether a fork, such as a daemon, has kept all that its parent held at the last.
bool is_heir_of(const Process& parent, const Process& fork) {
  const Number inherited_bytes = fork.figures[Figure::inherited_bytes].value_or(0);
  const Number tolerance_bytes = kPlateauTolerance * inherited_bytes;
  return std::abs(parent.figures[Figure::end_live_bytes].value_or(0) - inherited_bytes) <= tolerance_bytes &&
         std::ranges::all_of(fork.timeline, [&](const TimelinePoint& point) {
           return point.min_live_bytes.value_or(0) >= inherited_bytes - tolerance_bytes;
         });
}

// For each process, whether what its sites held at the last was live at the run's end.
std::vector<bool> find_end_holders(const Run& run) {
  std::vector<bool> at_end(run.processes.size());
  for (size_t i = 0; i < at_end.size(); i++) at_end[i] = run.processes[i].is_there_at_end;
  return with_forkers(run, std::move(at_end), is_heir_of);
}

// Settles which peak the sites are of, and returns for each process whether it counts there.
std::vector<bool> choose_peak(const Run& run, RunSites& gathered) {
  if (run.processes.size() == 1) return {true};
  std::vector<bool> at_peak = find_peak_holders(run);
  Number known_bytes = 0;
  size_t largest = 0;
  for (size_t i = 0; i < at_peak.size(); i++) {
    if (at_peak[i]) known_bytes += own_peak_bytes(run.processes[i]);
    if (own_peak_bytes(run.processes[i]) > own_peak_bytes(run.processes[largest])) largest = i;
  }
  const Number peak_bytes = run.figures[Figure::max_live_bytes].value_or(0);
  if (2 * known_bytes >= peak_bytes) {
    gathered.peak_is_partial = known_bytes < (1 - kPlateauTolerance) * peak_bytes;
    return at_peak;
  }
  gathered.peak_process = &run.processes[largest];
  for (const Figure figure : {Figure::max_live_bytes, Figure::max_live_error_bytes})
    gathered.totals[figure] = gathered.peak_process->figures[figure];
  at_peak.assign(at_peak.size(), false);
  at_peak[largest] = true;
  return at_peak;
}

}  // namespace

RunSites gather_sites(const Run& run) {
  RunSites gathered;
  gathered.totals = run.figures;
  const std::vector<bool> at_peak = choose_peak(run, gathered);
  const std::vector<bool> at_end = find_end_holders(run);
  gathered.sites.reserve(run.processes.front().stacks.sites.size());
  for (size_t i = 0; i < at_peak.size(); i++) {
    const Process& process = run.processes[i];
    if (process.stacks.mode == format::StackMode::off) continue;
    for (HeapSite site : process.stacks.sites) {
      if (!at_peak[i]) site.live_at_peak_bytes = {};
      if (!at_end[i]) site.live_at_end_bytes = site.live_at_end_count = {};
      gathered.sites.push_back({site, &process});
    }
  }
  return gathered;
}

}  // namespace libstat
