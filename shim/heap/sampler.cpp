#include "shim/heap/sampler.h"

#include <utility>

#include "shim/platform/budget.h"
#include "shim/timeline/usage.h"

namespace libstat::sampler {
namespace {

using format::SizeCounters;

// A first stack costs as much as the rest of the start-up, so a process that is small and brief is spared it.
constexpr uint64_t kFirstGapBytes = 1 << 20;
constexpr uint64_t kDenseGapBytes = 32 << 10;
constexpr int64_t kLeastDensePeakBytes = 192 << 10;
constexpr uint64_t kLeastGapBytes = 2 << 10;
constexpr uint64_t kMostGapBytes = uint64_t{1} << 36;
constexpr uint32_t kMostWeight = 1U << 30;
// The bytes of half as many calls again must fit below SizeCounters::kOneCall.
constexpr uint32_t kMostCallsPerBeat = 4096;
// However wide churn has made the gap, a new peak should rest on about this many samples.
constexpr uint64_t kSamplesPerPeak = 64;
// With `auto`, small blocks count as this much larger, so that sites with many tiny calls show too.
constexpr uint64_t kCallBytes = 32;

constinit Budget<300, 2 * kMillisecond> stack_budget;
// The most that stacks may cost while the heap grows to new peaks.
constinit Budget<150, 2 * kMillisecond> growth_budget;
uint64_t gap_bytes;
uint64_t gap_epoch;  // rises when the gap narrows so much that countdowns should be drawn again
uint64_t narrowed_ns;
int64_t densely_sampled_peak_bytes;
uint32_t unsteered_samples;

bool is_steered() {
  return trace::process->stack_mode == format::StackMode::automatic ||
         trace::process->stack_mode == format::StackMode::off;
}

// True with probability 1/n.
bool one_in(Thread& thread, uint64_t n) {
  return n == 1 || static_cast<__uint128_t>(next_random(thread)) * n >> 64 == 0;
}

// -ln(u) for a uniform u, with 16 bits of fraction. In integers, to stay clear of libm and the program's
// floating-point state: squaring a mantissa yields one bit of its logarithm.
uint64_t exponential(Thread& thread) {
  const uint64_t uniform = next_random(thread) | 1;
  const int zeros = std::countl_zero(uniform);
  uint64_t mantissa = uniform << zeros >> 32;
  uint64_t fraction = 0;
  for (int i = 0; i < 16; i++) {
    mantissa = mantissa * mantissa >> 31;
    const uint64_t bit = mantissa >> 32;
    mantissa >>= bit;
    fraction = fraction << 1 | bit;
  }
  constexpr uint64_t kLn2 = 2'977'044'472;  // with 32 bits of fraction
  return ((static_cast<uint64_t>(zeros + 1) << 16) - fraction) * kLn2 >> 32;
}

uint64_t calls_until_sample(Thread& thread, uint32_t weight) {
  uint64_t calls = 1;
  if (weight >= 16) {
    // -1/ln(1 - 1/w) is w - 1/2 - 1/(12w), to five digits from here on.
    const uint64_t scale = (uint64_t{weight} << 12) - (1 << 11) - (1 << 12) / (uint64_t{12} * weight);
    return calls + (exponential(thread) * scale >> 28);
  }
  while (!one_in(thread, weight)) calls++;
  return calls;
}

[[gnu::always_inline]] inline uint32_t weight_for(uint64_t bytes) {
  if (trace::process->stack_mode == format::StackMode::all) return 1;
  bytes += is_steered() ? kCallBytes : 0;
  return static_cast<uint32_t>(std::clamp<uint64_t>((load(gap_bytes) + bytes / 2) / bytes, 1, kMostWeight));
}

// Sets the class's total, with `armed_calls` until its next beat, so that it reads right at every step.
void settle(Thread& thread, size_t size_class, format::Tally total, uint32_t armed_calls) {
  SizeCounters& sizes = thread.record->heap.sizes;
  sizes.changing = total;
  sizes.changing_class = static_cast<uint32_t>(size_class);
  store(sizes.sequence, sizes.sequence + 1);
  keep_order();
  thread.settled_count += total.count + armed_calls - sizes.settled[size_class].count;
  sizes.settled[size_class] = {total.count + armed_calls, total.bytes};
  sizes.pending[size_class] = -SizeCounters::kOneCall * armed_calls;
  thread.armed_calls[size_class] = armed_calls;
  store(sizes.sequence, sizes.sequence + 1);
}

void follow_gap(Thread& thread) {
  if (thread.gap_epoch == load(gap_epoch)) return;
  thread.gap_epoch = load(gap_epoch);
  for (size_t size_class = 0; size_class < format::kSmallClassCount; size_class++) {
    if (thread.armed_calls[size_class] != 0)
      settle(thread, size_class, thread.record->heap.sizes.total(size_class), 0);
  }
}

void narrow_if_affordable(uint64_t now_ns) {
  if (now_ns < load(narrowed_ns) + kMillisecond || !is_steered() ||
      stack_budget.credit_ns(now_ns) < int64_t{20 * kMicrosecond})
    return;
  // After a pause, the program may be doing something else altogether.
  uint64_t shift = std::min<uint64_t>((now_ns - load(narrowed_ns)) / (16 * kMillisecond), 8);
  // It has lived a while, and the gap is as it began.
  if (load(gap_bytes) == kFirstGapBytes) shift = std::bit_width(kFirstGapBytes / kDenseGapBytes) - 1;
  store(narrowed_ns, now_ns);
  store(gap_bytes, std::max(kLeastGapBytes, (load(gap_bytes) - load(gap_bytes) / 8) >> shift));
}

}  // namespace

void start(uint64_t now_ns) {
  gap_bytes = is_steered() ? kFirstGapBytes : trace::process->stack_gap_bytes;
  narrowed_ns = now_ns + kMillisecond;
  densely_sampled_peak_bytes = static_cast<int64_t>(trace::process->inherited_bytes) + kLeastDensePeakBytes;
  stack_budget.start(now_ns, 100 * kMicrosecond);
  growth_budget.start(now_ns, kMillisecond);
}

void start_thread(Thread& thread) {
  thread.random = hash_with(hash_with(now_ns(), address_of(&thread)), trace::process->id);
  thread.calls_per_burst = 8;
  thread.allocation_burst = {1, 1, 0};
  thread.large_calls_per_timing = 1;
}

Beat next_beat(Thread& thread, size_t size_class, uint64_t now_ns) {
  narrow_if_affordable(now_ns);
  const uint32_t weight = weight_for(std::max<uint64_t>(1, (uint64_t{3} << size_class) / 4));
  Beat beat{thread.armed_calls[size_class], thread.sample_weights[size_class]};
  if (beat.call_count == 0) beat = {1, one_in(thread, weight) ? weight : 0};

  const uint64_t until_sample = calls_until_sample(thread, weight);
  const uint32_t spacing = std::min(thread.calls_per_burst, kMostCallsPerBeat);
  // Random, so that it cannot fall in step with a loop.
  const uint32_t until_beat = weight == 1 ? 1 : 1 + spacing / 2 + random_below(thread, spacing);
  thread.sample_weights[size_class] = until_sample <= until_beat ? weight : 0;
  settle(thread, size_class, thread.record->heap.sizes.total(size_class),
         static_cast<uint32_t>(std::min<uint64_t>(until_sample, until_beat)));
  follow_gap(thread);
  return beat;
}

uint32_t draw(Thread& thread, size_t bytes) {
  const uint32_t weight = weight_for(bytes);
  return one_in(thread, weight) ? weight : 0;
}

uint32_t draw_large(Thread& thread, size_t bytes, int64_t growth_bytes, uint64_t now_ns) {
  const format::HeapLedger& ledger = trace::process->heap;
  // Large blocks are few and matter most. Those that raise the peak are limited by memory, and need no
  // budget.
  const int64_t live_bytes =
      load(ledger.live_bytes) + thread.record->heap.balance.value() - thread.published_bytes;
  if (is_steered() && live_bytes + growth_bytes > load(ledger.peak_bytes) + kMajorGrowthBytes) return 1;
  if (is_steered() && now_ns != 0) {
    narrow_if_affordable(now_ns);
    const bool is_major = static_cast<int64_t>(bytes) * 64 > load(ledger.peak_bytes);
    // In a run, a block that stands only for itself would use up the budget and tell nothing of the rest.
    if (!thread.has_rapid_large_calls &&
        stack_budget.credit_ns(now_ns) > (is_major ? -1000 : -200) * int64_t{kMicrosecond})
      return 1;
  }
  return draw(thread, bytes);
}

void paid_for_stack(const Work& work, uint64_t site_sample_count) {
  if (!is_steered()) return;
  // One more sample of a site that has many teaches little, so it is charged extra.
  const uint64_t cost_ns = work.elapsed_ns();
  growth_budget.spend(work.start_ns, cost_ns);
  stack_budget.spend(work.start_ns, cost_ns * (1 + std::min<uint64_t>(site_sample_count / 16, 5)));
  const int64_t credit_ns = stack_budget.credit_ns(work.start_ns);
  if (unsteered_samples > 0) {
    unsteered_samples--;
  } else if (credit_ns < 0) {
    const uint64_t gap = load(gap_bytes);
    store(gap_bytes, std::min(kMostGapBytes, gap + gap / (credit_ns < -int64_t{500 * kMicrosecond} ? 3 : 6)));
  }
}

void heap_has_grown(Thread& thread, uint64_t now_ns) {
  const int64_t peak_bytes = load(trace::process->heap.peak_bytes);
  if (peak_bytes >= load(densely_sampled_peak_bytes) + peak_bytes / 16 && is_steered() &&
      growth_budget.credit_ns(now_ns) > 0) {
    store(densely_sampled_peak_bytes, peak_bytes);
    // The more of its allocations a thread frees again, the more samples each lasting byte would cost.
    const format::HeapCounters& counters = thread.record->heap;
    const uint64_t allocated_bytes = allocated_by(counters).bytes;
    const uint64_t step_bytes = allocated_bytes - std::exchange(thread.step_allocated_bytes, allocated_bytes);
    const int64_t growth_bytes =
        counters.balance.value() - std::exchange(thread.step_balance_bytes, counters.balance.value());
    const uint64_t churn =
        std::clamp<uint64_t>(step_bytes / std::max<int64_t>(growth_bytes, 1) / 2, 1, 1 << 16);
    const uint64_t dense_bytes = std::max<uint64_t>(kDenseGapBytes, peak_bytes / kSamplesPerPeak) * churn;
    store(unsteered_samples, kSamplesPerPeak / 16);
    if (load(gap_bytes) > 2 * dense_bytes) fetch_add(gap_epoch, 1);
    store(gap_bytes, std::min(load(gap_bytes), dense_bytes));
  }
  follow_gap(thread);
}

}  // namespace libstat::sampler
