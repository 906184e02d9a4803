#include "reporter/symbols/growing.h"

#include <map>

#include "reporter/model/trend.h"

namespace libstat {
namespace {

// A service's workers end a little before their master does.
constexpr double kLastingShare = 0.9;
// If some of a line's stacks explain this much of its growth, the rest, such as a cache's, are left out.
constexpr double kExplainedShare = 0.8;

using Members = std::vector<const HeapSite*>;
using MembersByStack = std::map<StackId, Members>;

bool can_have_trend(const Process& process, double run_seconds) {
  return process.stacks.histories && process.stacks.mode != format::StackMode::off &&
         process.last_seen_seconds - process.start_seconds >= kShortestTrendSeconds &&
         (process.end.kind == EndKind::running || process.last_seen_seconds >= kLastingShare * run_seconds);
}

std::vector<const Process*> lasting_processes(const Run& run) {
  double run_seconds = 0;
  for (const Process& process : run.processes) run_seconds = std::max(run_seconds, process.last_seen_seconds);
  std::vector<const Process*> lasting;
  for (const Process& process : run.processes) {
    if (can_have_trend(process, run_seconds)) lasting.push_back(&process);
  }
  return lasting;
}

std::optional<Trend> trend_of(const Members& members, const Process& process) {
  const auto has_history = [](const HeapSite* site) {
    return site->history || site->live_at_end_bytes.value > 0;
  };
  if (std::none_of(members.begin(), members.end(), has_history)) return std::nullopt;
  const Moments moments(process);
  Series series;
  for (const HeapSite* site : members) add_to_series(series, moments, *site);
  return find_trend(process.end.kind == EndKind::running ? series : without_teardown(series),
                    moments.spacing_seconds());
}

// A leak may be spread over many stacks of a line, or be one stack beside a much larger one.
std::optional<Trend> find_growing_members(const MembersByStack& line, const Process& process,
                                          Members& growing) {
  Members all;
  for (const auto& [stack, members] : line) {
    all.insert(all.end(), members.begin(), members.end());
    if (line.size() > 1 && trend_of(members, process))
      growing.insert(growing.end(), members.begin(), members.end());
  }
  const auto of_line = trend_of(all, process);
  const auto of_stacks = trend_of(growing, process);
  if (of_stacks && (!of_line || of_stacks->bytes_per_second >= kExplainedShare * of_line->bytes_per_second))
    return of_stacks;
  growing = std::move(all);
  return of_line;
}

// Blocks that only take the place of others, which another stack or a parent made, leave the heap level.
bool only_replaces(const Trend& trend, const Process& process, const Moments& moments) {
  // The heap must move by this share of the rise, in the later half of it, where start-up cannot mislead.
  constexpr double kLeastShare = 0.25;
  const double to_seconds = moments.seconds(trend.last);
  const double from_seconds = (moments.seconds(trend.first) + to_seconds) / 2;
  const TimelinePoint* first = nullptr;
  double seconds = 0;
  uint64_t lowest = 0;
  uint64_t highest = 0;
  for (const TimelinePoint& point : process.timeline) {
    if (point.seconds < from_seconds || point.seconds > to_seconds || !point.live_bytes) continue;
    if (first == nullptr) {
      first = &point;
      lowest = highest = *point.live_bytes;
      continue;
    }
    lowest = std::min(lowest, point.min_live_bytes.value_or(lowest));
    highest = std::max(highest, point.max_live_bytes.value_or(highest));
    seconds = point.seconds - first->seconds;
  }
  return static_cast<double>(highest - lowest) < kLeastShare * trend.bytes_per_second * seconds;
}

void add_growing_sites(const Process& process, Symbolizer& symbolizer,
                       std::map<std::string, GrowingSite>& found) {
  const Moments moments(process);
  std::map<const Frame*, MembersByStack> by_culprit;
  for (const HeapSite& site : process.stacks.sites) {
    if (site.history || site.live_at_end_bytes.value > 0)
      by_culprit[symbolizer.culprit(process.stacks, site.stack)][site.stack].push_back(&site);
  }
  std::map<std::string, MembersByStack> lines;
  for (auto& [culprit, stacks] : by_culprit) lines[line_identity(culprit)].merge(stacks);

  for (const auto& [identity, line] : lines) {
    Members members;
    const auto trend = find_growing_members(line, process, members);
    if (!trend || only_replaces(*trend, process, moments)) continue;
    const auto growth = [&](const HeapSite* site) {
      return Number(moments.live_bytes(*site, trend->last).value) -
             moments.live_bytes(*site, trend->first).value;
    };
    std::stable_sort(members.begin(), members.end(), [&](auto* a, auto* b) { return growth(a) > growth(b); });
    GrowingSite& growing = found[identity];
    for (const HeapSite* member : members) {
      if (growing.site.stacks == nullptr) {
        growing.site = named_site(*member, process.stacks, symbolizer, Grouping::line);
      } else {
        growing.site.add(*member);
        growing.site.stack_count++;
      }
    }
    growing.bytes_per_second += trend->bytes_per_second;
    growing.variance += trend->variance;
    growing.since_seconds = std::max(growing.since_seconds, moments.seconds(trend->first));
  }
}

}  // namespace

bool can_find_growth(const Run& run) {
  return !lasting_processes(run).empty();
}

std::vector<GrowingSite> find_growing_sites(const Run& run, Symbolizer& symbolizer) {
  std::map<std::string, GrowingSite> found;
  for (const Process* process : lasting_processes(run)) add_growing_sites(*process, symbolizer, found);
  std::vector<GrowingSite> sites;
  sites.reserve(found.size());
  for (auto& [identity, site] : found) sites.push_back(std::move(site));
  std::stable_sort(sites.begin(), sites.end(),
                   [](const auto& a, const auto& b) { return a.bytes_per_second > b.bytes_per_second; });
  return sites;
}

}  // namespace libstat
