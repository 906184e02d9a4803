// Finding the blocks that nothing points to. The result for each process, or why there is none, goes into
// its trace.
#pragma once

#include "reporter/model/run.h"
#include "reporter/scan/scanned_trace.h"
#include "reporter/tracing/pause.h"

namespace libstat::scan {

void scan_exiting(const StoppedProcess& process, ScannedTrace& trace);

// Scans those of the run's processes that are running, one at a time. Throws Error if none could be scanned.
void scan_running(const Run& run);

}  // namespace libstat::scan
