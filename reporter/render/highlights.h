// The code that the summary names. Its JSON has the same.
#pragma once

#include "reporter/symbols/symbolizer.h"

namespace libstat {

struct PeakSite {
  std::string label;
  double share = 0;
  double share_error = 0;  // half the width of the 95% interval
  uint64_t bytes = 0;
};

struct FastestGrowth {
  std::string label;
  double bytes_per_second = 0;
};

struct WaitedLock {
  std::string name;
  double wait_seconds = 0;
  std::optional<std::string> waiter, holder;
  double holder_share = 0;
};

struct DeadlockSummary {
  size_t thread_count = 0;
  std::optional<double> seconds;  // of the oldest deadlock
};

struct Highlights {
  std::vector<PeakSite> peak_sites;
  bool peak_sites_exact = false;
  const Process* peak_process = nullptr;  // if the sites are at its peak, and not at the tree's
  std::optional<FastestGrowth> growing;
  std::optional<WaitedLock> most_waited;
  std::optional<DeadlockSummary> deadlock;
};

Highlights find_highlights(const Run& run, Symbolizer& symbolizer);

}  // namespace libstat
