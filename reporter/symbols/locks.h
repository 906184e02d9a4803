// The objects that threads waited on, ranked and named.
#pragma once

#include "reporter/symbols/symbolizer.h"

namespace libstat {

struct RankedLock {
  const Process* process;
  const Lock* lock;
  bool contended;  // the lock's own answer, unless its waiter's stack tells better
};

// Contended locks come first, and within each kind the longest wait. The result points into the run.
std::vector<RankedLock> rank_locks(const Run& run);

// Its symbol, or else "mutex at 0x55d0c0de2a0".
std::string lock_name(const RankedLock& ranked, Symbolizer& symbolizer);

}  // namespace libstat
