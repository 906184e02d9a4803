// The tree of all stacks taken so far, which gives each frame its id and writes new ones to the trace.
#pragma once

#include <span>

#include "shim/format/stacks.h"

namespace libstat {

// The id of the innermost of `locations`, which come outermost first. 0 if there is no room, which is counted.
// Lock-free.
uint32_t intern_frames(std::span<const format::Location> locations);

}  // namespace libstat
