#include "reporter/render/highlights.h"

#include "reporter/symbols/growing.h"
#include "reporter/symbols/locks.h"
#include "reporter/symbols/sites.h"

namespace libstat {
namespace {

constexpr size_t kMostPeakSites = 3;
constexpr double kSmallestPeakShare = 0.05;
constexpr double kNegligiblePeakShare = 0.005;
constexpr double kShortestNamedWaitSeconds = 0.001;

}  // namespace

Highlights find_highlights(const Run& run, Symbolizer& symbolizer) {
  Highlights highlights;
  const SiteRanking ranking = rank_sites(run, symbolizer, {.negligible_share = kNegligiblePeakShare});
  highlights.peak_process = ranking.peak_process;
  highlights.peak_sites_exact = ranking.exact;
  for (const Site& site : ranking.sites) {
    if (highlights.peak_sites.size() == kMostPeakSites || ranking.share(site) < kSmallestPeakShare) break;
    if (site.culprit == nullptr) continue;
    const Estimate& held = site.live_at_peak_bytes;
    const double share = ranking.share(site);
    highlights.peak_sites.push_back({site.key.starts_with('(') ? site.key : frame_label(site.culprit), share,
                                     share * held.margin() / static_cast<double>(held.value), held.value});
  }
  if (const auto growing = find_growing_sites(run, symbolizer); !growing.empty())
    highlights.growing = {growing[0].site.key, growing[0].bytes_per_second};

  const std::vector<RankedLock> locks = rank_locks(run).contended;
  if (!locks.empty() && locks[0].lock->wait_seconds >= kShortestNamedWaitSeconds) {
    const Frame* waiter = symbolizer.culprit(locks[0].process->stacks, locks[0].lock->stack);
    highlights.most_waited = {lock_name(locks[0], symbolizer), locks[0].lock->wait_seconds,
                              waiter != nullptr ? std::optional(frame_label(waiter)) : std::nullopt};
  }
  return highlights;
}

}  // namespace libstat
