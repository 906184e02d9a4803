#include "shim/heap/gap.h"

#include "shim/platform/budget.h"

namespace libstat::gap {
namespace {

// A first stack costs as much as the rest of the start-up, so a process that is small and brief is spared it.
constexpr uint64_t kFirstBytes = 1 << 20;
constexpr uint64_t kSmallHeapBytes = 192 << 10;
constexpr uint64_t kDenseBytes = 16 << 10;
constexpr uint64_t kLeastBytes = 2 << 10;
constexpr uint64_t kMostBytes = uint64_t{1} << 36;
// Growth should rest on this many samples for each peak's worth of bytes. Far more add little but memory.
constexpr uint64_t kSamplesPerPeak = 256, kMostSamplesPerHeap = 4096;
// Stacks take one part in this many of busy_ns.
constexpr uint64_t kSmallParts = 300, kLargeParts = 1000;
constexpr uint64_t kStepNs = kMillisecond;
// The kernel adds up the process's clock from its threads'.
constexpr uint64_t kStepNsPerThread = 50 * kMicrosecond;

struct State {
  // The time in which the process ran, and a quarter of the rest. All of it would charge a program for every
  // other that shares its processor.
  uint64_t busy_ns;
  uint64_t followed_ns, followed_cpu_ns;
  // Apart, so that neither kind of growth can use up the other's.
  Budget<2 * kSmallParts, kMillisecond> peak_budget, refill_budget;
  uint64_t widest_bytes;  // of the small gap in this epoch; 0 while it is as it began
  // Of small blocks.
  uint64_t inherited_bytes, peak_bytes, step_bytes;
};
constinit State state{};

// The cost that widens a gap e-fold. A run that has lasted can afford to react more slowly.
uint64_t inertia_ns() {
  return std::clamp(load(state.busy_ns) / kSmallParts / 2, 100 * kMicrosecond, 500 * kMicrosecond);
}

uint64_t narrowed(uint64_t bytes, uint64_t earned_ns) {
  const uint64_t inertia = inertia_ns();
  return std::max(kLeastBytes, bytes * inertia / (inertia + earned_ns % inertia) >>
                                   std::min<uint64_t>(earned_ns / inertia, 32));
}

uint64_t small_live_bytes() {
  const format::HeapTotals& heap = trace::process->heap;
  return std::max<int64_t>(0, load(heap.live_bytes) - load(heap.large_live_bytes));
}

uint64_t own_small_bytes() {
  const uint64_t live_bytes = small_live_bytes();
  const uint64_t inherited_bytes = std::min(live_bytes, load(state.inherited_bytes));
  store(state.inherited_bytes, inherited_bytes);
  return live_bytes - inherited_bytes;
}

void narrow_small_to(uint64_t bytes) {
  const uint64_t widest_bytes = std::max(load(state.widest_bytes), load(small_bytes));
  bytes = std::max(bytes, own_small_bytes() / kMostSamplesPerHeap);
  store(small_bytes, bytes);
  const bool is_new_epoch = widest_bytes > 2 * bytes;
  store(state.widest_bytes, is_new_epoch ? bytes : widest_bytes);
  if (is_new_epoch) fetch_add(epoch, 1);
}

bool is_as_it_began() {
  return load(state.widest_bytes) == 0;
}

}  // namespace

void start(uint64_t now_ns) {
  small_bytes = is_steered() ? kFirstBytes : trace::identity.interval_bytes;
  large_bytes = is_steered() ? kLeastBytes : trace::identity.interval_bytes;
  state = {};
  state.followed_ns = now_ns + kStepNs;
  state.inherited_bytes = small_live_bytes();
  state.peak_budget.start(0, kMillisecond);
  state.refill_budget.start(0, kMillisecond);
}

void follow_time(uint64_t now_ns) {
  const uint64_t before_ns = load(state.followed_ns);
  if (now_ns < before_ns + kStepNs + kStepNsPerThread * load(trace::process->running_thread_count) ||
      !is_steered())
    return;
  store(state.followed_ns, now_ns);
  const uint64_t elapsed_ns = now_ns - before_ns;
  const uint64_t cpu_ns = cpu_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
  const uint64_t running_ns =
      cpu_ns == format::kUnknown
          ? elapsed_ns
          : std::min(elapsed_ns, cpu_ns - std::atomic_ref(state.followed_cpu_ns).exchange(cpu_ns));
  const uint64_t step_ns = running_ns + (elapsed_ns - running_ns) / 4;
  fetch_add(state.busy_ns, step_ns);
  store(large_bytes, narrowed(load(large_bytes), step_ns / kLargeParts));
  narrow_small_to(is_as_it_began() ? kDenseBytes : narrowed(load(small_bytes), step_ns / kSmallParts));
}

void follow_growth() {
  if (!is_steered()) return;
  const uint64_t live_bytes = own_small_bytes();
  const uint64_t peak_bytes = std::max(live_bytes, load(state.peak_bytes));
  if (live_bytes < load(state.step_bytes)) store(state.step_bytes, live_bytes);
  if (peak_bytes < kSmallHeapBytes || live_bytes < load(state.step_bytes) + peak_bytes / 32) return;
  store(state.step_bytes, live_bytes);
  store(state.peak_bytes, peak_bytes);
  const uint64_t dense_bytes = std::max(kDenseBytes, peak_bytes / kSamplesPerPeak);
  auto& budget = live_bytes < peak_bytes ? state.refill_budget : state.peak_budget;
  const uint64_t busy_ns = load(state.busy_ns);
  uint64_t bytes = is_as_it_began() ? dense_bytes : load(small_bytes);
  // It pays in advance for the samples that will widen the gap again.
  for (; bytes > dense_bytes && budget.credit_ns(busy_ns) > 0; bytes -= bytes / 4)
    budget.spend(busy_ns, inertia_ns() / 4);
  narrow_small_to(bytes);
}

void paid_for_stack(const Work& work, size_t block_bytes, uint32_t weight, uint64_t site_sample_count) {
  uint64_t& bytes = for_block(block_bytes);
  const uint64_t before_bytes = load(bytes);
  // A large block that is sampled whatever the gap must not drive it on beyond its own size.
  if (!is_steered() || (block_bytes >= format::kLargeBytes && weight == 1 && before_bytes > 2 * block_bytes))
    return;
  // One more sample of a site that has many teaches little, and its free costs as much again.
  const uint64_t charge_ns = work.elapsed_ns() * (1 + std::min<uint64_t>(site_sample_count / 128, 5));
  store(bytes, std::min(kMostBytes, before_bytes + 1 + before_bytes * charge_ns / inertia_ns()));
}

}  // namespace libstat::gap
