// The tree of all stacks taken so far, which gives each frame its id and writes new ones to the trace.
#pragma once

#include <span>

#include "shim/format/stacks.h"

namespace libstat {

// The id of the innermost of `locations`, which come outermost first. 0 if there is no room, which is
// counted. Lock-free.
uint32_t intern_frames(std::span<const format::Location> locations);

// A word that is kept with each frame, for the id of the newest site whose stack ends there.
uint32_t& newest_site_of(uint32_t frame_id);

}  // namespace libstat
