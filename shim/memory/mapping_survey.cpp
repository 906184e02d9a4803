#include "shim/memory/mapping_survey.h"

#include "shim/format/mappings.h"
#include "shim/platform/pages.h"

namespace libstat {
namespace {

constexpr uintptr_t kEndAddress = format::MappingNode::kEndAddress;
// With more windows than this to probe, runs of kLeastSparseBytes or more are passed over.
constexpr uint64_t kMostWindows = 65536;
constexpr uint64_t kLeastSparseBytes = 256 << 20;

}  // namespace

void MappingSurvey::begin(bool of_allocator, const PageProbe& probe, uint64_t rss_bytes,
                          uint64_t probe_count) {
  *this = {};
  is_of_allocator_ = of_allocator;
  uint64_t span_bytes = mappings::accessible_bytes(of_allocator);
  if (of_allocator) {
    const long end = Kernel::call(SYS_brk, 0);
    result_.has_failed = end <= 0 || break_start == 0;
    break_end_ = result_.has_failed ? 0 : std::max<uintptr_t>(end, break_start);
    span_bytes += break_end_ - std::min(break_end_, break_start);
  }
  range_.plan(probe, span_bytes, rss_bytes, probe_count);
  result_.grain_bytes = range_.grain_bytes();
  is_sparse_ = span_bytes / probe.window_bytes() / range_.stride() > kMostWindows;
  if (span_bytes == 0) next_address_ = kEndAddress;
}

void MappingSurvey::take_next_run(PageProbe& probe) {
  const uintptr_t start = range_.first_probed(next_address_);
  mappings::Run run =
      mappings::run_at(start, is_sparse_ ? kEndAddress : range_.step_end(start), !is_of_allocator_);
  constexpr uint64_t kUsualNodeNs = 300;
  probe.add_usual_cost(run.node_count * kUsualNodeNs);
  if (!run.is_mapped && start < break_end_) {
    run = start < break_start ? mappings::Run{std::min(run.end, break_start), false, {}}
                              : mappings::Run{std::min(run.end, break_end_), true, mappings::kAllocator};
  }
  if (const size_t bytes = run.owner.arena_bytes; bytes != 0 && is_of_allocator_) {
    const uintptr_t arena = start / bytes * bytes;
    run.end = std::min(run.end, arena + bytes);
    run.is_mapped = word_holds(reinterpret_cast<void*>(arena), run.owner.first_word);
    if (!run.is_mapped) mappings::remove(start, run.end - start);
  }
  next_address_ = run.end;
  owner_ = run.owner;
  if (!run.is_mapped || owner_.is_reserved || owner_.is_allocator != is_of_allocator_) return;
  if (!is_sparse_ || run.end - start < kLeastSparseBytes) return range_.begin(start, run.end);
  result_.unprobed_bytes += run.end - start;
  if (owner_.site != nullptr) owner_.site->unprobed_bytes += run.end - start;
}

bool MappingSurvey::step(PageProbe& probe) {
  if (result_.has_failed || (range_.is_done() && next_address_ >= kEndAddress)) return false;
  if (range_.is_done()) {
    take_next_run(probe);
    return true;
  }
  const int64_t bytes = range_.step(probe);
  // Another thread has just unmapped it.
  if (bytes == -ENOMEM) return true;
  if (bytes < 0) {
    result_.has_failed = true;
  } else {
    (owner_.is_shared ? result_.shared_bytes : result_.private_bytes) += bytes;
    if (owner_.site != nullptr) owner_.site->resident_bytes += bytes;
  }
  return true;
}

}  // namespace libstat
