// The parts of thread stacks that no function uses any more. Their stale pointers would hide leaks.
#pragma once

#include "reporter/scan/snapshot.h"

namespace libstat::scan {

// The lowest address on its present stack that the thread may still read.
uint64_t lowest_live_address(const Registers& thread);

// `roots` is where stacks may lie. Any stack that is not understood stays whole.
RangeSet find_dead_stacks(const Snapshot& snapshot, const RangeSet& roots);

}  // namespace libstat::scan
