#pragma once

#include "reporter/model/run.h"

namespace libstat {

// Fills in a run's own account from those of its processes. Its notes so far are kept.
void combine_processes(Run& run);

}  // namespace libstat
