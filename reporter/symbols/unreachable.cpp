#include "reporter/symbols/unreachable.h"

#include "reporter/model/run_sites.h"

namespace libstat {

std::optional<UnreachableRanking> rank_unreachable(const Run& run, Symbolizer& symbolizer,
                                                   Grouping grouping) {
  if (!run.figures[Figure::unreachable_bytes]) return std::nullopt;
  UnreachableRanking ranking;
  ranking.bytes = static_cast<uint64_t>(*run.figures[Figure::unreachable_bytes]);
  std::vector<SiteOfProcess> members;
  for (const Process& process : run.processes) {
    if (!process.stacks.unreachable) continue;
    const Unreachable& found = *process.stacks.unreachable;
    ranking.process_count++;
    ranking.block_count += found.block_count;
    ranking.seconds = std::max(ranking.seconds, found.seconds);
    ranking.pause_seconds = std::max(ranking.pause_seconds, found.pause_seconds);
    uint64_t sample_count = 0;
    for (const HeapSite& site : found.sites) {
      sample_count += site.sample_count;
      members.push_back({site, &process});
    }
    ranking.exact = ranking.exact && sample_count == found.block_count;
  }
  ranking.sites =
      group_sites(std::move(members), symbolizer, {.measure = Measure::end, .grouping = grouping});
  return ranking;
}

}  // namespace libstat
