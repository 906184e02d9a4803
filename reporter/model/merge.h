#pragma once

#include "reporter/model/run.h"

namespace libstat {

// Sums the timelines of a run's processes into its own, and finds what needs them all at one moment: the
// peaks of the heap, its slop and RSS, and the breakdown. Returns the part of the peak RSS that is in forks
// whose shared pages were not measured.
Number merge_timelines(Run& run, double start_seconds, double end_seconds);

}  // namespace libstat
