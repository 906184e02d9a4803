// The clocks and counts of the whole process and of its threads, as of now.
#pragma once

#include <sys/resource.h>

#include <span>

#include "shim/format/process.h"
#include "shim/trace/thread.h"

namespace libstat {

struct Totals {
  format::Tally allocated{};
  uint64_t copied_bytes = 0, call_count = 0, contended_count = 0, spin_count = 0, yield_count = 0;
};

format::Tally allocated_by(const format::HeapCounters& counters);

// Leaves the time to the caller, who stores it last.
format::Usage read_usage(Totals& totals);
void mark_moment(format::Usage& moment);

// What the hot path costs for one call, as heap/calibration.cpp measured it.
inline uint64_t counting_picoseconds = 0;
void measure_clocks();

// `thorough` also reads what only /proc has: the run-queue time, migrations, and other threads' names.
// The buffer is scratch space, of a page.
void refresh_thread(const Thread& thread, bool thorough, std::span<char> buffer);

}  // namespace libstat
