#include "shim/heap/sampler.h"

#include "shim/heap/gap.h"
#include "shim/platform/budget.h"

namespace libstat::sampler {
namespace {

using format::SizeCounters;

constexpr uint32_t kMostWeight = 1U << 30;
// The bytes of half as many calls again must fit below SizeCounters::kOneCall.
constexpr uint32_t kMostCallsPerBeat = 4096;
// With `auto`, small blocks count as this much larger, so that sites with many tiny calls show too.
constexpr uint64_t kCallBytes = 32;

// One sample in 10 ms, and up to 16 saved.
constinit Budget<10 * kMillisecond, 16> turns_by_class[format::kClassCount - format::kSmallClassCount];

// True with probability 1/n.
bool is_one_in(uint64_t random, uint64_t n) {
  return static_cast<__uint128_t>(random) * n >> 64 == 0;
}
bool one_in(Thread& thread, uint64_t n) {
  return n == 1 || is_one_in(next_random(thread), n);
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
  if (trace::identity.stack_mode == format::StackMode::all) return 1;
  const uint64_t gap_bytes = load(gap::for_block(bytes));
  bytes += gap::is_steered() ? kCallBytes : 0;
  return static_cast<uint32_t>(std::clamp<uint64_t>((gap_bytes + bytes / 2) / bytes, 1, kMostWeight));
}

// Sets the class's total, with `armed_calls` until its next beat, so that it reads right at every step.
void settle(Thread& thread, size_t size_class, format::Tally total, uint32_t armed_calls) {
  SizeCounters& sizes = thread.record->heap.sizes;
  sizes.changing = total;
  sizes.changing_class = static_cast<uint32_t>(size_class);
  store(sizes.sequence, sizes.sequence + 1);
  keep_order();
  thread.sampling.settled_count += total.count + armed_calls - sizes.settled[size_class].count;
  sizes.settled[size_class] = {total.count + armed_calls, total.bytes};
  sizes.pending[size_class] = -SizeCounters::kOneCall * armed_calls;
  thread.sampling.armed_calls[size_class] = armed_calls;
  store(sizes.sequence, sizes.sequence + 1);
}

void follow_gap(Thread& thread) {
  if (thread.sampling.gap_epoch == load(gap::epoch)) return;
  thread.sampling.gap_epoch = load(gap::epoch);
  for (size_t size_class = 0; size_class < format::kSmallClassCount; size_class++) {
    if (thread.sampling.armed_calls[size_class] != 0)
      settle(thread, size_class, thread.record->heap.sizes.total(size_class), 0);
  }
}

}  // namespace

void start_thread(Thread& thread) {
  thread.sampling.random = hash_with(hash_with(now_ns(), address_of(&thread)), trace::process->id);
  thread.timing.calls_per_burst = 8;
  thread.timing.allocation_burst = {1, 1, 0};
  thread.timing.large_calls_per_timing = 1;
}

Beat next_beat(Thread& thread, size_t size_class, uint64_t now_ns) {
  gap::follow_time(now_ns);
  const uint32_t weight = weight_for(std::max<uint64_t>(1, (uint64_t{3} << size_class) / 4));
  Beat beat{thread.sampling.armed_calls[size_class], thread.sampling.sample_weights[size_class]};
  if (beat.call_count == 0) beat = {1, one_in(thread, weight) ? weight : 0};

  const uint64_t until_sample = calls_until_sample(thread, weight);
  const uint32_t spacing = std::min(thread.timing.calls_per_burst, kMostCallsPerBeat);
  // Random, so that it cannot fall in step with a loop.
  const uint32_t until_beat = weight == 1 ? 1 : 1 + spacing / 2 + random_below(thread, spacing);
  thread.sampling.sample_weights[size_class] = until_sample <= until_beat ? weight : 0;
  settle(thread, size_class, thread.record->heap.sizes.total(size_class),
         static_cast<uint32_t>(std::min<uint64_t>(until_sample, until_beat)));
  follow_gap(thread);
  return beat;
}

uint32_t draw_by(uint64_t random, size_t bytes) {
  const uint32_t weight = weight_for(bytes);
  return is_one_in(random, weight) ? weight : 0;
}

uint32_t draw_large(Thread& thread, size_t bytes, int64_t growth_bytes, uint64_t now_ns) {
  const format::HeapTotals& totals = trace::process->heap;
  // Large blocks are few and matter most. Those that raise the peak are limited by memory, and need no
  // budget.
  const int64_t live_bytes =
      load(totals.live_bytes) + thread.record->heap.balance.value() - thread.batch.flushed_bytes;
  if (gap::is_steered() && live_bytes + growth_bytes > load(totals.peak_bytes) + kMajorGrowthBytes) return 1;
  if (now_ns != 0) gap::follow_time(now_ns);
  // A size that has had few samples lately must not pay for another's churn.
  auto& turns = turns_by_class[format::class_of(bytes) - format::kSmallClassCount];
  if (gap::is_steered() && turns.credit_ns(thread.timing.large_coarse_ns) > 0) {
    turns.spend(thread.timing.large_coarse_ns, 1);
    return 1;
  }
  return draw(thread, bytes);
}

void heap_has_grown(Thread& thread, uint64_t now_ns) {
  gap::follow_time(now_ns);
  gap::follow_growth();
  follow_gap(thread);
}

}  // namespace libstat::sampler
