#pragma once

#include "shim/trace/thread.h"

namespace libstat {

// Measures, once, what the hot path costs for a call. One call is too short to time, so it times a run of
// them on a scratch record, as soon as a thread makes enough calls for the cost to matter.
void calibrate_when_busy(const Thread& thread);

}  // namespace libstat
