// Splits RSS into its parts. One caller at a time, inside a critical section.
#pragma once

#include "shim/format/process.h"
#include "shim/format/thread.h"
#include "shim/platform/slice.h"

namespace libstat {

struct HeapExtent {
  bool all_seen = false;             // the allocator gets memory only by brk, or by mappings that we see
  bool touches_only_blocks = false;  // and their headers: it prepares no pages ahead
};
inline HeapExtent heap_extent;

inline format::Residency unknown_residency(uint64_t now_ns) {
  using format::kUnknown;
  return {now_ns, kUnknown, kUnknown, kUnknown, kUnknown, kUnknown, kUnknown, kUnknown, kUnknown, kUnknown};
}

// The parts are unknown if they take longer than the slice, and no recent measurement stands in.
// Also raises the image's max_rss_bytes.
format::Residency measure_residency(const format::Tally& allocated, Slice& slice);
bool is_residency_unfinished();
// For the RSS that measure_residency() has just found. `first_rss_bytes` is what the image began with.
format::Sharing measure_sharing(uint64_t faulted_bytes, uint64_t first_rss_bytes);
// For a sample that has no time left to measure it.
format::Sharing latest_sharing();
// RSS alone, which any number of threads may ask for at once.
format::Residency measure_rss();

}  // namespace libstat
