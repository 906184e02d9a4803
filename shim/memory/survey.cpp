#include "shim/memory/survey.h"

#include "shim/platform/arithmetic.h"
#include "shim/platform/pages.h"

namespace libstat {
namespace {

using Part = OtherSurvey::Part;

// A probe takes under a microsecond, and the survey's stages share the slice.
constexpr uint64_t kSliceNsPerProbe = 4800;
constexpr uint64_t kMostProbes = 1024;
// Less unexplained memory than this is left as it is.
constexpr uint64_t kLeastRestBytes = 512 << 10;

// Whether a measurement made at one size still holds at another.
bool is_near(uint64_t bytes, uint64_t other_bytes) {
  constexpr uint64_t kParts = 32;
  return distance(bytes, other_bytes) <= bytes / kParts;
}

uint64_t main_stack_bytes(const MemoryStatus& status, PageProbe& probe) {
  // The program's name lies in the stack's last two pages.
  const uintptr_t end = getauxval(AT_EXECFN);
  const uint64_t bytes = left_of(status.main_stack_bytes, 2 * page_bytes());
  constexpr uint64_t kMostBytes = 64 << 20;
  return bytes > kMostBytes ? 0 : at_least_zero(probe.resident_bytes(end - bytes, end));
}

}  // namespace

void Survey::begin(const MemoryStatus& status, PageProbe& probe) {
  if (status.is_filtered && method_ == ProbeMethod::mincore) method_ = ProbeMethod::page_map;
  probe.use(method_);
  growing_ = {};
  growing_.rss_bytes = status.rss_bytes;
  for (mappings::Site* site = mappings::newest_site(); site != nullptr; site = site->older)
    site->resident_bytes = site->unprobed_bytes = 0;
  mappings_.begin(true, probe, status.rss_bytes, probe_count_);
  stage_ = Stage::allocator;
}

void Survey::finish_mappings(const MemoryStatus& status, PageProbe& probe) {
  growing_.program = mappings_.result();
  // More than the kernel counts in all means that some pages are its zero page.
  const uint64_t most_bytes = status.anonymous_bytes + status.anonymous_bytes / 8 + (1 << 20);
  if (method_ != ProbeMethod::exclusive &&
      growing_.allocator.private_bytes + growing_.program.private_bytes > most_bytes) {
    method_ = ProbeMethod::exclusive;
    return begin(status, probe);
  }
  // Shadow memory is most of the shim's own, and takes an eighth of the heap at most.
  other_.begin(Part::profiler, probe, status.anonymous_bytes / 8, probe_count_ / 4);
  stage_ = Stage::profiler;
}

void Survey::finish_result(const MemoryStatus& status, PageProbe& probe) {
  growing_.main_stack_bytes = main_stack_bytes(status, probe);
  result_ = growing_;
  const uint64_t rest_bytes =
      left_of(status.anonymous_bytes, growing_.allocator.private_bytes + growing_.program.private_bytes +
                                          growing_.profiler_bytes + growing_.main_stack_bytes);
  stage_ = Stage::done;
  if (distance(rest_bytes, surveyed_rest_bytes_) < std::max(kLeastRestBytes, status.rss_bytes / 32)) return;
  surveyed_rest_bytes_ = rest_bytes;
  other_.begin(Part::stacks, probe, rest_bytes, probe_count_);
  stage_ = Stage::stacks;
}

void Survey::step(const MemoryStatus& status, PageProbe& probe) {
  switch (stage_) {
    case Stage::done:
      return;
    case Stage::allocator:
      if (mappings_.step(probe)) return;
      growing_.allocator = mappings_.result();
      mappings_.begin(false, probe, status.rss_bytes, probe_count_);
      stage_ = Stage::program;
      return;
    case Stage::program:
      if (!mappings_.step(probe)) finish_mappings(status, probe);
      return;
    case Stage::profiler:
      if (other_.step(probe)) return;
      growing_.profiler_bytes = other_.resident_bytes();
      growing_.live.begin(probe_count_ / 2);
      stage_ = Stage::live;
      return;
    case Stage::live:
      if (!growing_.live.step(probe)) finish_result(status, probe);
      return;
    case Stage::stacks:
      if (other_.step(probe)) return;
      rest_.thread_stack_bytes = other_.resident_bytes();
      probe.use(ProbeMethod::anonymous);
      other_.begin(Part::static_data, probe, surveyed_rest_bytes_, probe_count_);
      stage_ = Stage::static_data;
      return;
    case Stage::static_data:
      if (other_.step(probe)) return;
      rest_.static_bytes = other_.resident_bytes();
      stage_ = Stage::done;
  }
}

void Survey::advance(const MemoryStatus& status, Slice& slice) {
  PageProbe probe(stage_ == Stage::static_data ? ProbeMethod::anonymous : method_);
  probe_count_ = std::min(slice.length_ns() / kSliceNsPerProbe, kMostProbes);
  if (stage_ == Stage::done || !is_near(status.rss_bytes, growing_.rss_bytes)) {
    if (stage_ >= Stage::stacks) surveyed_rest_bytes_ = 0;
    begin(status, probe);
  }
  // A busy machine slows every step, and an ordinary process must not lose its figures to that. So the slice
  // stretches to hold what would usually fit in it.
  constexpr uint64_t kUsualStepNs = 100;
  Slice stretched = slice.stretched();
  for (uint64_t steps_ns = 0; stage_ != Stage::done; steps_ns += kUsualStepNs) {
    if (!(steps_ns + probe.usual_cost_ns() < slice.length_ns() ? stretched : slice).has_time()) return;
    step(status, probe);
  }
}

const Survey::Result* Survey::result_for(const MemoryStatus& status) const {
  const bool holds = result_ && !result_->allocator.has_failed && !result_->program.has_failed &&
                     is_near(status.rss_bytes, result_->rss_bytes);
  return holds ? &*result_ : nullptr;
}

}  // namespace libstat
