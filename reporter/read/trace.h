// A private copy of a trace's records. Every number in it is kUnknown or within kLargestValue, but records
// may still contradict each other.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shim/format/folding.h"
#include "shim/format/history.h"
#include "shim/format/limits.h"
#include "shim/format/locks.h"
#include "shim/format/process.h"
#include "shim/format/scan.h"
#include "shim/format/shadow.h"
#include "shim/format/stacks.h"

namespace libstat {

// 36 years of nanoseconds, or an exbibyte: anything above it is damage.
inline constexpr uint64_t kLargestValue = uint64_t{1} << 60;

struct RecordedChild {
  format::ChildRecord record;
  std::vector<std::string> command;
};

struct RecordedModule {
  format::ModuleRecord record;
  std::string path;
};

struct RecordedFrames {
  format::FramesRecord record;
  std::vector<format::Location> locations;
};

struct RecordedScan {
  format::ScanRecord record{};
  std::vector<format::ScanSite> sites;
  std::string failure;  // empty if there is a result
};

// One program image. Its threads' sizes are all in `settled`.
struct Image {
  format::ProcessRecord process{};
  format::HeapTotals earlier_heap{};  // read before the threads, as process.heap was after them
  std::vector<std::string> command;   // empty in a fork
  std::vector<format::ThreadRecord> threads;
  std::vector<format::SampleRecord> samples;  // oldest first
  std::vector<RecordedChild> children;
  std::vector<format::WaitTotalsRecord> wait_totals;
  std::optional<format::TenantRecord> tenant;  // its wait has an end_ns of 0 unless it is this process's
  std::vector<RecordedModule> modules;
  std::vector<format::ModuleRangeRecord> module_ranges;
  std::vector<RecordedFrames> frames;
  std::vector<format::SiteRecord> sites;
  std::vector<format::SamplingRecord> sampling;  // one, from format 2
  std::vector<format::SiteHistoryRecord> site_histories;
  std::vector<format::ShadowRecord> shadows;  // one, from format 2
  std::vector<format::LimitsRecord> limits;   // at most one
  std::vector<format::MappingSiteRecord> mappings;
  std::vector<RecordedScan> scans;  // oldest first
  std::vector<format::LockRecord> locks;
  std::vector<format::LockOriginRecord> lock_origins;
  std::vector<format::WaitSiteRecord> wait_sites;
  std::vector<format::ThreadLocksRecord> thread_locks;  // their waits were all open at one moment
};

struct Trace {
  format::FileHeader header{};
  std::vector<RecordedChild> launched;  // one, if `statreport run` made the trace
  std::vector<Image> images;
  std::vector<format::FoldedTotals> folded;  // one for each slot that has had an ended tenant
  bool in_use = false;  // programs were recording into it, so records may be missing for a moment
  bool truncated = false;
  size_t damaged_count = 0;  // records and extents that were left out
};

// Throws Error unless the bytes start with a whole header that this version can read.
void require_trace_header(std::span<const std::byte> bytes, const std::string& path);

// The bytes must be aligned to 16. While they are `in_use`, programs write to them and the file may outgrow
// them.
Trace parse_trace(std::span<const std::byte> bytes, const std::string& path, bool in_use = false);

// A fixed-size field, which need not end in NUL.
template <size_t kSize>
std::string field_text(const char (&field)[kSize]) {
  return {field, strnlen(field, kSize)};
}

}  // namespace libstat
