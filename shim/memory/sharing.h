// Measures how much of RSS other processes also have mapped, so that a tree's RSS can count it once.
//
// smaps_rollup would say, but it walks every page. This samples pagemap's exclusive bit instead, so its work
// is bounded. One caller at a time, inside a critical section.
#pragma once

#include "shim/format/process.h"
#include "shim/platform/slice.h"

namespace libstat {

// The resident pages that were probed.
struct PageCounts {
  uint64_t anonymous = 0, shared_anonymous = 0, file = 0, shared_file = 0;
};

// False if the kernel does not say, or the slice ends before enough is known.
bool count_shared_pages(PageCounts& counts, Slice& slice);

}  // namespace libstat
