#include "shim/heap/gap.h"

#include <bit>
#include <optional>
#include <utility>

#include "shim/platform/budget.h"
#include "shim/timeline/usage.h"

namespace libstat::gap {
namespace {

// A first stack costs as much as the rest of the start-up, so a process that is small and brief is spared it.
constexpr uint64_t kFirstBytes = 1 << 20;
constexpr uint64_t kDenseBytes = 16 << 10;
constexpr int64_t kLeastStepBytes = 192 << 10;
constexpr uint64_t kLeastBytes = 2 << 10;
constexpr uint64_t kMostBytes = uint64_t{1} << 36;
// However wide churn has made the gap, growth should rest on about this many samples for each peak's worth.
constexpr uint64_t kSamplesPerPeak = 256;
// More would add little but memory.
constexpr uint64_t kMostSamplesPerHeap = 4096;
// Stacks take one part in this many of busy_ns.
constexpr uint64_t kParts = 300;
constexpr uint64_t kStepNs = kMillisecond;

// The most that they may take while the heap grows.
constinit Budget<150, 2 * kMillisecond> growth_budget;
constinit Budget<1000, kMillisecond> extra_budget;
// The CPU time of the threads that allocate, and a little of elapsed time. That alone would
// charge a program for every other that shares its processor.
uint64_t busy_ns;
uint64_t followed_ns;
uint64_t widest_bytes;  // of this epoch; 0 while the gap is as it began
int64_t step_live_bytes;

// The cost that widens the gap e-fold. A run that has lasted can afford to react more slowly.
uint64_t inertia_ns() {
  return std::clamp(load(busy_ns) / kParts / 2, 100 * kMicrosecond, 500 * kMicrosecond);
}

// What the thread has used since it was last asked.
std::optional<uint64_t> take_cpu_ns(Thread& thread, uint64_t now_ns) {
  const uint64_t cpu_ns = cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID);
  if (cpu_ns == format::kUnknown) return std::nullopt;
  // The clock runs on over an exec, and starts again for the record's next thread.
  return std::min(cpu_ns - std::exchange(thread.taken_cpu_ns, cpu_ns), now_ns - thread.record->start_ns);
}

int64_t live_bytes() {
  return std::max<int64_t>(0, load(trace::process->heap.live_bytes));
}

void narrow_to(uint64_t narrower_bytes) {
  const uint64_t before_bytes = load(bytes);
  narrower_bytes = std::max({narrower_bytes, kLeastBytes, live_bytes() / kMostSamplesPerHeap});
  store(bytes, narrower_bytes);
  store(widest_bytes, std::max(load(widest_bytes), before_bytes));
  if (load(widest_bytes) <= 2 * narrower_bytes) return;
  store(widest_bytes, narrower_bytes);
  fetch_add(epoch, 1);
}

}  // namespace

void start(uint64_t now_ns) {
  bytes = is_steered() ? kFirstBytes : trace::process->stack_gap_bytes;
  widest_bytes = busy_ns = 0;
  followed_ns = now_ns + kStepNs;
  step_live_bytes = static_cast<int64_t>(trace::process->inherited_bytes);
  growth_budget.start(0, kMillisecond);
  extra_budget.start(0, 100 * kMicrosecond);
}

void follow_time(Thread& thread, uint64_t now_ns) {
  const uint64_t before_ns = load(followed_ns);
  if (now_ns < before_ns + kStepNs || !is_steered()) return;
  store(followed_ns, now_ns);
  const uint64_t elapsed_ns = now_ns - before_ns;
  const uint64_t step_ns = take_cpu_ns(thread, now_ns).value_or(elapsed_ns) + elapsed_ns / 16;
  fetch_add(busy_ns, step_ns);
  if (load(widest_bytes) == 0) return narrow_to(kDenseBytes);
  const uint64_t earned_ns = step_ns / kParts;
  const uint64_t inertia = inertia_ns();
  narrow_to(load(bytes) * inertia / (inertia + earned_ns % inertia) >>
            std::min<uint64_t>(earned_ns / inertia, 32));
}

void follow_growth(Thread& thread) {
  const int64_t live = live_bytes();
  const int64_t peak_bytes = load(trace::process->heap.peak_bytes);
  const int64_t own_peak_bytes = peak_bytes - static_cast<int64_t>(trace::process->inherited_bytes);
  const int64_t growth_bytes = live - load(step_live_bytes);
  if (growth_bytes < 0) store(step_live_bytes, live);
  if (!is_steered() || own_peak_bytes < kLeastStepBytes || growth_bytes < own_peak_bytes / 32) return;
  store(step_live_bytes, live);
  // A heap that only refills leaves some of the budget for a new peak.
  const int64_t reserve_ns = live < peak_bytes - peak_bytes / 32 ? 500 * kMicrosecond : 0;
  // The more of its allocations a thread frees again, the more samples each lasting byte would cost.
  const uint64_t allocated_bytes = allocated_by(thread.record->heap).bytes;
  const uint64_t churn = (allocated_bytes - std::exchange(thread.step_allocated_bytes, allocated_bytes)) /
                         static_cast<uint64_t>(growth_bytes);
  const uint64_t dense_bytes = std::max(kDenseBytes, own_peak_bytes / kSamplesPerPeak)
                               << std::bit_width(churn / 2) / 2;
  if (growth_budget.credit_ns(load(busy_ns)) > reserve_ns && dense_bytes < load(bytes))
    narrow_to(dense_bytes);
}

bool affords_extra(bool is_major) {
  return extra_budget.credit_ns(load(busy_ns)) > (is_major ? -1000 : -200) * int64_t{kMicrosecond};
}

void paid_for_stack(const Work& work, uint64_t site_sample_count, bool is_extra) {
  if (!is_steered()) return;
  const uint64_t cost_ns = work.elapsed_ns();
  if (is_extra) return extra_budget.spend(load(busy_ns), cost_ns);
  growth_budget.spend(load(busy_ns), cost_ns);
  // One more sample of a site that has many teaches little, and its free costs as much again.
  const uint64_t charge_ns = cost_ns * (1 + std::min<uint64_t>(site_sample_count / 128, 5));
  const uint64_t before_bytes = load(bytes);
  store(bytes, std::min(kMostBytes, before_bytes + 1 + before_bytes * charge_ns / inertia_ns()));
}

}  // namespace libstat::gap
