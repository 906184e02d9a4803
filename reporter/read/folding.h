// The slots of a trace: see shim/format/folding.h.
#pragma once

#include "reporter/read/trace.h"

namespace libstat {

// An extent as it was when its records were read.
struct SeenExtent {
  size_t offset;
  uint32_t process_id;
};

// After the images have been read. Adds the slots' totals and waits, and drops the images that are in them.
void read_slots(std::span<const std::byte> bytes, std::span<const SeenExtent> extents, Trace& trace);

}  // namespace libstat
