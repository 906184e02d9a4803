// The objects that threads waited on, ranked and named.
#pragma once

#include "reporter/symbols/symbolizer.h"

namespace libstat {

struct RankedLock {
  const Process* process;
  const Lock* lock;
};

// Each has its longest wait first.
struct RankedLocks {
  std::vector<RankedLock> contended, idle;
};

// A futex may be a mutex or a pool's way to sleep, and their waits look alike. This marks as contended those
// that their waiter's functions or their own symbol name as locks, and brings the verdicts up to date.
Run with_futex_locks(Run run, SymbolOptions options);

// The result points into the run.
RankedLocks rank_locks(const Run& run);

// Its symbol, or else "mutex at 0x55d0c0de2a0".
std::string lock_name(const RankedLock& ranked, Symbolizer& symbolizer);

}  // namespace libstat
