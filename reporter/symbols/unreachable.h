// What leak scans found in all a run's processes together, by the code that allocated it.
#pragma once

#include "reporter/symbols/sites.h"

namespace libstat {

struct UnreachableRanking {
  uint64_t bytes = 0;
  uint64_t block_count = 0;
  size_t process_count = 0;
  double seconds = 0;                   // of the latest scan
  std::optional<double> pause_seconds;  // the longest
  bool exact = true;                    // every block has a stack
  std::vector<Site> sites;              // heaviest first, by live_at_end_bytes
};

// Empty if no scan has a result. It points into the arguments.
std::optional<UnreachableRanking> rank_unreachable(const Run& run, Symbolizer& symbolizer, Grouping grouping);

}  // namespace libstat
