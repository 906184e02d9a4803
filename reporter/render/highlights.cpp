#include "reporter/render/highlights.h"

#include "reporter/symbols/blame.h"
#include "reporter/symbols/growing.h"
#include "reporter/symbols/sites.h"

namespace libstat {
namespace {

constexpr size_t kMostPeakSites = 3;
constexpr double kSmallestPeakShare = 0.05;
constexpr double kNegligiblePeakShare = 0.005;
constexpr double kSmallestHolderShare = 0.05;
constexpr double kShortestNamedWaitSeconds = 0.001;

// A lock, or else a place whose many locks together were waited for far longer.
std::optional<WaitedLock> find_most_waited(const Run& run, Symbolizer& symbolizer) {
  const std::vector<RankedLock> locks = rank_locks(run).contended;
  if (locks.empty()) return std::nullopt;
  LockGroup most = group_of(locks[0], symbolizer);
  const std::vector<LockGroup> places = rank_places(locks, symbolizer);
  if (!places.empty() && places[0].wait_seconds > 2 * most.wait_seconds) most = places[0];
  if (most.wait_seconds < kShortestNamedWaitSeconds) return std::nullopt;

  WaitedLock waited{most.name, most.wait_seconds, {}, {}};
  const Blame blame = find_blame(most, symbolizer, BlameBy::call_site);
  const Stack waiter = blame.waiters.empty() ? symbolizer.stack(most.process->stacks, most.locks[0]->stack, 1)
                                             : blame.waiters[0].stack;
  if (!waiter.empty()) waited.waiter = frame_label(waiter[0]);
  if (!blame.holders.empty() && blame.holders[0].seconds > kSmallestHolderShare * most.wait_seconds) {
    waited.holder = frame_label(blame.holders[0].stack[0]);
    waited.holder_share = blame.holders[0].seconds / most.wait_seconds;
  }
  return waited;
}

std::optional<DeadlockSummary> sum_deadlocks(const Run& run) {
  DeadlockSummary sum;
  for (const Process& process : run.processes) {
    for (const Deadlock& deadlock : process.hang.deadlocks) {
      sum.thread_count += deadlock.threads.size();
      // It has lasted since its last thread came.
      std::optional<double> seconds = process.hang.blocked[deadlock.threads[0]].seconds;
      for (const size_t index : deadlock.threads)
        seconds = std::min(seconds, process.hang.blocked[index].seconds);
      sum.seconds = std::max(sum.seconds, seconds);
    }
  }
  return sum.thread_count == 0 ? std::nullopt : std::optional(sum);
}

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

  highlights.most_waited = find_most_waited(run, symbolizer);
  highlights.deadlock = sum_deadlocks(run);
  return highlights;
}

}  // namespace libstat
