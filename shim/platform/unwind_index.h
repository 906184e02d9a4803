// musl-gcc links without --eh-frame-hdr, so nothing in its programs points to their unwind tables.
#pragma once

#include <link.h>

namespace libstat {

// What stands in for the PT_GNU_EH_FRAME segment of an object that is never unloaded, or null.
const void* make_unwind_index(const link_map& map);

}  // namespace libstat
