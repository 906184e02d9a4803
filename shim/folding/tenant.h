// This process as the tenant of a slot: see format/folding.h.
#pragma once

#include "shim/trace/file.h"

namespace libstat::folding {

// Before an image's first extent. Takes a slot if the run needs that, and folds or keeps its last tenant.
// `parent_id` is the image that this one is a fork of, or 0.
void begin_image(uint64_t start_ticks, uint32_t parent_id);
// After its ProcessRecord.
void record_tenancy();
bool is_tenant();
// Whether the image that this one is a fork of may be folded away.
bool is_fork_of_tenant();

// In a process whose records another is about to share, and then in that one once it no longer does.
void share_records();
void leave_parents_records();

// At least `least_bytes`, zeroed, and not yet committed. Its header is null if there is no room.
trace::Extent take_extent(size_t least_bytes, size_t wanted_bytes);

}  // namespace libstat::folding
