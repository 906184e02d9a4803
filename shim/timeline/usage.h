// The clocks and counts of the whole process, as of now.
#pragma once

#include <sys/resource.h>

#include "shim/format/process.h"
#include "shim/platform/slice.h"
#include "shim/trace/thread.h"

namespace libstat {

// Sums over the threads.
struct Totals {
  format::Tally allocated{};
  uint64_t free_count = 0, resize_count = 0, large_call_count = 0, large_allocation_count = 0;
  uint64_t copied_bytes = 0, contended_count = 0, spin_count = 0, yield_count = 0;
  uint64_t profiler_ns = 0, cpu_migrations = format::kUnknown;
  CallTimes allocation_times{}, free_times{}, large_times{};

  void add(const Thread& thread);
  [[nodiscard]] uint64_t call_count() const { return allocated.count + free_count - resize_count; }
};

// For the few moments in an image's life that are worth a walk of every thread.
Totals sum_all_threads();

// The same in slices.
class ThreadSweep {
 public:
  // True when it has been round, and totals() is whole.
  bool advance(Slice& slice);
  [[nodiscard]] const Totals& totals() const { return totals_; }

 private:
  Totals totals_;
  const Thread* next_ = nullptr;
};

format::Tally allocated_by(const format::HeapCounters& counters);

// Leaves the time to the caller, who stores it last.
format::Usage read_usage(const Totals& totals);
void mark_moment(format::Usage& moment);

// What the hot path costs for one call, as heap/calibration.cpp measured it.
inline uint64_t counting_picoseconds = 0;
void measure_clocks();

}  // namespace libstat
