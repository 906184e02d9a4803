#pragma once

#include "reporter/scan/scanned_trace.h"
#include "reporter/scan/snapshot.h"

namespace libstat::scan {

// Throws Error, saying why, if a scan of this process would report blocks that are not lost.
void require_known_heap(const format::ProcessRecord& process);

// Adds up the blocks that nothing points to, in all and by the stack that allocated them.
void count_unreachable(const Snapshot& snapshot, const ImageRecords& image, RecordedScan& scan);

}  // namespace libstat::scan
