// What a leak scan found in one program image. The reporter writes it, in an extent of its own.
#pragma once

#include "shim/format/stacks.h"

namespace libstat::format {

enum ScanFlag : uint32_t {
  kScannedAtExit = 1U << 0,
  kScanWasCautious =
      1U << 1,  // the shim missed some blocks, so the allocator's free memory counted as a root
};

// The unreachable blocks of one stack, as estimated from those that were sampled.
struct ScanSite {
  uint64_t frame_id;
  uint64_t sample_count;
  Estimate bytes;
  Estimate block_count;
};

// Followed by `site_count` ScanSites, and then by `failure_bytes` of text that says why there is no result.
struct ScanRecord {
  static constexpr RecordKind kKind = RecordKind::scan;
  RecordHeader header;
  uint64_t time_ns;
  uint64_t pause_ns;
  uint64_t unreachable_bytes;
  uint64_t unreachable_block_count;
  uint32_t flags;  // ScanFlag
  uint32_t failure_bytes;
  uint64_t site_count;
};

static_assert(sizeof(ScanSite) == 48 && sizeof(ScanRecord) == 56, "the layout changed: raise kTraceVersion");

}  // namespace libstat::format
