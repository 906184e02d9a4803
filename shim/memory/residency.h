// Splits RSS into its parts. One caller at a time.
#pragma once

#include "shim/format/process.h"
#include "shim/format/thread.h"
#include "shim/platform/pages.h"

namespace libstat {

struct HeapExtent {
  uintptr_t break_start = 0;         // of the brk heap; 0 if unknown
  bool all_seen = false;             // the allocator gets memory only by brk, or by mappings that we see
  bool touches_only_blocks = false;  // and their headers: it prepares no pages ahead
};
inline HeapExtent heap_extent;

// Scratch space for whoever is taking a sample.
alignas(4096) inline constinit char text_buffer[4096]{};

inline format::Residency unknown_residency(uint64_t now_ns) {
  using format::kUnknown;
  return {now_ns, kUnknown, kUnknown, kUnknown, kUnknown, kUnknown, kUnknown, kUnknown, kUnknown};
}

// At the start, all that is anonymous but the stack is static data that the loader wrote. Noting it then
// spares a program with many libraries a slow search for it.
void note_loaded_static_data();

// Also raises the image's max_rss_bytes.
format::Residency measure_residency(uint64_t now_ns, const format::Tally& allocated);

// The RSS of the highest sample so far.
inline uint64_t highest_rss_bytes = 0;

}  // namespace libstat
