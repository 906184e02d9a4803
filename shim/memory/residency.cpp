#include "shim/memory/residency.h"

#include <linux/seccomp.h>

#include "shim/memory/sharing.h"
#include "shim/memory/survey.h"
#include "shim/platform/arithmetic.h"
#include "shim/platform/pages.h"
#include "shim/platform/per_image.h"
#include "shim/platform/proc.h"

namespace libstat {
namespace {

using format::kUnknown;

struct ResidencyState {
  Survey survey;
  uint64_t sites_rss_bytes = 0;                 // when the mapping sites were last written
  uint64_t rss_bytes = 0, anonymous_bytes = 0;  // at the latest sample
  format::Sharing sharing{};
  uint64_t sharing_rss_bytes = 0, sharing_faulted_bytes = 0;  // when that was measured
};
LIBSTAT_PER_IMAGE constinit ResidencyState residency;

// Line by line, since the list of groups before the sizes may be of any length.
MemoryStatus read_memory_status() {
  MemoryStatus status{kUnknown, kUnknown, kUnknown, kUnknown, kUnknown, false};
  const auto take = [](std::string_view line, std::string_view label, uint64_t& bytes) {
    if (line.starts_with(label) && first_number(line) != kUnknown) bytes = first_number(line) << 10;
  };
  for_each_line(thread_file_path(0, "status").c_str(), [&](std::string_view line) {
    take(line, "VmRSS:", status.rss_bytes);
    take(line, "VmHWM:", status.peak_bytes);
    take(line, "RssAnon:", status.anonymous_bytes);
    take(line, "RssShmem:", status.shared_bytes);
    take(line, "VmStk:", status.main_stack_bytes);
    if (!line.starts_with("Seccomp:")) return true;
    status.is_filtered = first_number(line) == SECCOMP_MODE_FILTER;
    return false;
  });
  return status;
}

// The kernel's count of anonymous memory is exact, so what the other parts leave of it is the size of a part
// that is too sparse to probe, and is better than a sampled size that it agrees with.
uint64_t settle(const MappingSurvey::Result& part, uint64_t left_bytes) {
  constexpr uint64_t kSamplingErrorProbes = 6;
  const bool agrees = distance(part.private_bytes, left_bytes) < kSamplingErrorProbes * part.grain_bytes;
  return part.unprobed_bytes != 0 || agrees ? left_bytes : part.private_bytes;
}

void write_sites(const MappingSurvey::Result& program, uint64_t unprobed_resident_bytes) {
  for (const mappings::Site* site = mappings::newest_site(); site != nullptr; site = site->older) {
    const uint64_t mapped_bytes = at_least_zero(static_cast<int64_t>(load(site->mapped_bytes)));
    const bool is_known = site->unprobed_bytes == 0 || site->unprobed_bytes == program.unprobed_bytes ||
                          unprobed_resident_bytes == 0;
    const uint64_t bytes = site->resident_bytes + (site->unprobed_bytes == 0 ? 0 : unprobed_resident_bytes);
    site->record->mapped_bytes = mapped_bytes;
    site->record->resident_bytes = is_known ? std::min(bytes, mapped_bytes) : kUnknown;
  }
}

// A fork does not know what its parent freed.
uint64_t most_retained_bytes(const format::Tally& allocated, uint64_t live_bytes) {
  constexpr uint64_t kOverheadPerBlockBytes = 32, kTopPadBytes = 256 << 10;
  if (trace::identity.is_fork) return INT64_MAX;
  return 2 * left_of(allocated.bytes, live_bytes) + kOverheadPerBlockBytes * allocated.count + kTopPadBytes;
}

void split_heap(format::Residency& parts, const LiveSurvey& live, uint64_t allocator_bytes,
                const format::Tally& allocated) {
  const uint64_t live_bytes = at_least_zero(load(trace::process->heap.live_bytes));
  const uint64_t slop_bytes = at_least_zero(load(trace::process->heap.slop_bytes));
  parts.live_bytes =
      std::min(live.resident_bytes(live_bytes), heap_extent.all_seen ? allocator_bytes : parts.rss_bytes);
  // The share is an estimate, but what was never freed cannot have been kept.
  if (heap_extent.touches_only_blocks) {
    const uint64_t least_bytes =
        left_of(allocator_bytes, most_retained_bytes(allocated, live_bytes) + slop_bytes);
    parts.live_bytes = std::max(parts.live_bytes, std::min(least_bytes, live_bytes));
  }
  parts.untouched_bytes = left_of(live_bytes, parts.live_bytes);
  parts.slop_bytes = scaled(slop_bytes, parts.live_bytes, live_bytes);
  if (heap_extent.all_seen)
    parts.slop_bytes = std::min(parts.slop_bytes, left_of(allocator_bytes, parts.live_bytes));
  if (allocator_bytes >= parts.live_bytes + parts.slop_bytes)
    parts.retained_bytes = allocator_bytes - parts.live_bytes - parts.slop_bytes;
}

void split_rss(format::Residency& parts, const MemoryStatus& status, const Survey::Result& found,
               const format::Tally& allocated) {
  const Survey::Rest& rest = residency.survey.rest();
  uint64_t allocator_bytes = found.allocator.private_bytes;
  uint64_t program_bytes = found.program.private_bytes;
  const uint64_t stack_bytes = found.main_stack_bytes + rest.thread_stack_bytes;
  const uint64_t both_bytes =
      left_of(status.anonymous_bytes, found.profiler_bytes + stack_bytes + rest.static_bytes);
  if (found.allocator.unprobed_bytes != 0 ||
      (found.program.unprobed_bytes == 0 && allocator_bytes > program_bytes)) {
    allocator_bytes = settle(found.allocator, left_of(both_bytes, program_bytes));
  } else {
    program_bytes = settle(found.program, left_of(both_bytes, allocator_bytes));
  }
  uint64_t left_bytes = left_of(status.anonymous_bytes, allocator_bytes + program_bytes);
  // Pages that were only read seem resident, but are the kernel's zero page.
  const uint64_t own_bytes = std::min(found.profiler_bytes, left_bytes);
  left_bytes -= own_bytes;
  parts.stack_bytes = std::min(stack_bytes, left_bytes);
  left_bytes -= parts.stack_bytes;

  // mincore also counts shared pages that only another process has touched.
  const uint64_t named_bytes = status.rss_bytes - status.anonymous_bytes;
  const uint64_t shared_bytes = std::min({found.program.shared_bytes, status.shared_bytes, named_bytes});
  const uint64_t trace_bytes =
      std::min(round_up(trace::bytes_written(), page_bytes()), named_bytes - shared_bytes);
  parts.mapped_bytes = program_bytes + shared_bytes;
  parts.profiler_bytes = own_bytes + trace_bytes;
  parts.file_bytes = named_bytes - shared_bytes - trace_bytes + std::min(rest.static_bytes, left_bytes);
  split_heap(parts, found.live, allocator_bytes + std::min(found.allocator.shared_bytes, named_bytes),
             allocated);

  if (status.rss_bytes < residency.sites_rss_bytes || !residency.survey.has_site_sizes()) return;
  residency.sites_rss_bytes = status.rss_bytes;
  write_sites(found.program, left_of(program_bytes, found.program.private_bytes));
}

format::Residency rss_of(const MemoryStatus& status) {
  format::Residency parts = unknown_residency(now_ns());
  parts.rss_bytes = status.rss_bytes;
  uint64_t& max_rss_bytes = trace::process->max_rss_bytes;
  if (status.rss_bytes != kUnknown)
    store(max_rss_bytes,
          std::max({status.rss_bytes, known_or_zero(status.peak_bytes), known_or_zero(max_rss_bytes)}));
  return parts;
}

}  // namespace

format::Residency measure_rss() {
  return rss_of(read_memory_status());
}

format::Residency measure_residency(const format::Tally& allocated, Slice& slice) {
  const MemoryStatus status = read_memory_status();
  format::Residency parts = rss_of(status);
  residency.rss_bytes = status.rss_bytes;
  residency.anonymous_bytes = status.anonymous_bytes;
  if (status.rss_bytes == kUnknown || status.anonymous_bytes > status.rss_bytes) return parts;
  residency.survey.advance(status, slice);
  const Survey::Result* found = residency.survey.result_for(status);
  if (found != nullptr && (found->allocator.unprobed_bytes == 0 || found->program.unprobed_bytes == 0))
    split_rss(parts, status, *found, allocated);
  return parts;
}

format::Sharing latest_sharing() {
  return residency.sharing;
}

format::Sharing measure_sharing(uint64_t faulted_bytes, uint64_t first_rss_bytes) {
  // Others change what is shared too, so a measurement lasts no longer than this.
  constexpr uint64_t kLastingNs = 500 * kMillisecond;
  constexpr uint64_t kBriefNs = 100 * kMillisecond, kSliceNs = 300 * kMicrosecond;
  constexpr uint64_t kLittleBytes = 1 << 20, kSmallProcessBytes = 4 << 20, kChangeParts = 32;
  const uint64_t rss_bytes = residency.rss_bytes;
  const uint64_t anonymous_bytes = residency.anonymous_bytes;
  if (load(trace::header->process_count) <= 1 || anonymous_bytes > rss_bytes) return {};
  const uint64_t time_ns = now_ns();
  const uint64_t file_bytes = rss_bytes - anonymous_bytes;
  // Most children are brief and small, and measuring would add much to their cost. What a fork has made its
  // own, it has faulted in.
  if (time_ns < trace::process->at_load.time_ns + kBriefNs) {
    if (!trace::identity.is_fork && rss_bytes < kSmallProcessBytes) return {};
    if (trace::identity.is_fork && faulted_bytes < kLittleBytes &&
        rss_bytes < first_rss_bytes + kSmallProcessBytes)
      return {time_ns, left_of(anonymous_bytes, faulted_bytes), file_bytes, 0};
  }
  const uint64_t change_bytes = std::max(faulted_bytes - residency.sharing_faulted_bytes,
                                         distance(rss_bytes, residency.sharing_rss_bytes));
  if (time_ns < residency.sharing.time_ns + kLastingNs &&
      change_bytes < std::max(rss_bytes / kChangeParts, kLittleBytes))
    return residency.sharing;

  Slice slice(kSliceNs, kSliceNs);
  PageCounts pages;
  // In a vast and sparse address space, the probes may all miss.
  if (!count_shared_pages(pages, slice) || (pages.anonymous == 0 && anonymous_bytes > kSmallProcessBytes))
    return residency.sharing;
  residency.sharing_rss_bytes = rss_bytes;
  residency.sharing_faulted_bytes = faulted_bytes;
  return residency.sharing = {
             time_ns, scaled(anonymous_bytes, pages.shared_anonymous, std::max<uint64_t>(pages.anonymous, 1)),
             scaled(file_bytes, pages.shared_file, std::max<uint64_t>(pages.file, 1)), 0};
}

bool is_residency_unfinished() {
  return residency.survey.is_unfinished();
}

}  // namespace libstat
