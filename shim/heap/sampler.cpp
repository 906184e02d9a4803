#include "shim/heap/sampler.h"

#include "shim/heap/sampling_controller.h"
#include "shim/platform/pages.h"
#include "shim/platform/per_image.h"
#include "shim/stacks/sites.h"

namespace libstat::sampler {
namespace {

using format::SizeCounters;

constexpr uint32_t kMostWeight = 1U << 30;
// The bytes of half as many calls again must fit below SizeCounters::kOneCall.
constexpr uint32_t kMostCallsPerBeat = 4096;
constexpr uint32_t kLeastCallsPerBeat = 8;
// With `auto`, small blocks count as this much larger, so that sites with many tiny calls show too.
constexpr uint64_t kCallBytes = 32;

// The controller is told the time this often. The kernel adds up the process's clock from its threads'.
constexpr uint64_t kStepNs = kMillisecond, kStepNsPerThread = 50 * kMicrosecond;

struct State {
  SamplingController controller;
  uint64_t followed_ns = 0, followed_cpu_ns = 0;
  uint64_t inherited_bytes = 0;  // in small blocks
};
LIBSTAT_PER_IMAGE constinit State state;

bool is_steered() {
  return trace::identity.stack_mode == format::StackMode::automatic ||
         trace::identity.stack_mode == format::StackMode::off;
}

SamplingController::Lane lane_of(size_t bytes) {
  return bytes < format::kLargeBytes ? SamplingController::kSmall : SamplingController::kLarge;
}

uint64_t small_live_bytes() {
  const format::HeapTotals& heap = trace::process->heap;
  return std::max<int64_t>(0, static_cast<int64_t>(static_cast<uint64_t>(load(heap.live_bytes)) -
                                                   static_cast<uint64_t>(load(heap.large_live_bytes))));
}

// What a fork inherited is at none of its sites, so it needs no samples.
uint64_t own_small_bytes() {
  const uint64_t live_bytes = small_live_bytes();
  const uint64_t inherited_bytes = load(state.inherited_bytes);
  if (live_bytes < inherited_bytes) store(state.inherited_bytes, live_bytes);
  return live_bytes - std::min(live_bytes, inherited_bytes);
}

void follow_time(uint64_t now_ns) {
  const uint64_t before_ns = load(state.followed_ns);
  const uint64_t step_ns = kStepNs + kStepNsPerThread * load(trace::process->running_thread_count);
  if (now_ns < before_ns + step_ns || !is_steered() || !replace(state.followed_ns, before_ns, now_ns)) return;
  const uint64_t cpu_ns = cpu_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
  const uint64_t used_ns = cpu_ns == format::kUnknown
                               ? UINT64_MAX
                               : cpu_ns - std::atomic_ref(state.followed_cpu_ns).exchange(cpu_ns);
  state.controller.pass_time(now_ns - before_ns, used_ns, own_small_bytes());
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

uint32_t weight_for(uint64_t bytes) {
  if (trace::identity.stack_mode == format::StackMode::all) return 1;
  const uint64_t interval_bytes =
      is_steered() ? state.controller.interval_bytes(lane_of(bytes)) : trace::identity.interval_bytes;
  bytes += is_steered() ? kCallBytes : 0;
  return static_cast<uint32_t>(std::clamp<uint64_t>((interval_bytes + bytes / 2) / bytes, 1, kMostWeight));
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

void follow_interval(Thread& thread) {
  if (thread.sampling.interval_epoch == state.controller.epoch()) return;
  thread.sampling.interval_epoch = state.controller.epoch();
  for (size_t size_class = 0; size_class < format::kSmallClassCount; size_class++) {
    if (thread.sampling.armed_calls[size_class] != 0)
      settle(thread, size_class, thread.record->heap.sizes.total(size_class), 0);
  }
}

}  // namespace

void start_image(uint64_t start_ns) {
  // The shim's own start does not count towards the warm-up.
  state.followed_ns = start_ns + kStepNs;
  state.inherited_bytes = small_live_bytes();
  sites::start_image(start_ns);
}

void start_thread(Thread& thread) {
  thread.sampling.random = hash_with(hash_with(now_ns(), address_of(&thread)), trace::identity.image_id);
}

void charge(const Work& work, size_t bytes, uint32_t weight) {
  const SamplingController::Lane lane = lane_of(bytes);
  // A block that is sampled whatever the interval must not drive it on beyond its own size.
  if (!is_steered() || (weight == 1 && state.controller.interval_bytes(lane) > 2 * bytes + kCallBytes))
    return;
  // Its free will cost about half as much again.
  state.controller.charge(lane, work.elapsed_ns() * 3 / 2);
}

Beat choose_at_beat(Work& work, size_t size_class) {
  Thread& thread = work.thread;
  SamplerState& own = thread.sampling;
  const format::Tally total = thread.record->heap.sizes.total(size_class);
  if (trace::identity.stack_mode == format::StackMode::all) {
    settle(thread, size_class, total, 1);
    return {1, 1};
  }
  follow_time(work.start_ns);
  const uint32_t weight = weight_for(std::max<uint64_t>(1, (uint64_t{3} << size_class) / 4));
  Beat beat{own.armed_calls[size_class], own.sample_weights[size_class]};
  if (beat.call_count == 0) beat = {1, one_in(thread, weight) ? weight : 0};

  const uint64_t until_sample = calls_until_sample(thread, weight);
  const uint32_t spacing = std::clamp(thread.timing.calls_per_burst, kLeastCallsPerBeat, kMostCallsPerBeat);
  // Random, so that it cannot fall in step with a loop.
  const uint32_t until_beat = 1 + spacing / 2 + random_below(thread, spacing);
  own.sample_weights[size_class] = until_sample <= until_beat ? weight : 0;
  settle(thread, size_class, total, static_cast<uint32_t>(std::min<uint64_t>(until_sample, until_beat)));
  follow_interval(thread);
  return beat;
}

uint32_t choose_large(Work& work, size_t bytes, int64_t growth_bytes) {
  Thread& thread = work.thread;
  thread.sampling.settled_count++;
  follow_time(work.start_ns);
  // Large blocks are few, and those that raise the peak matter most.
  const format::HeapTotals& totals = trace::process->heap;
  const int64_t live_bytes =
      load(totals.live_bytes) + thread.record->heap.balance.value() - thread.batch.flushed_bytes;
  if (is_steered() && growth_bytes > 0 && live_bytes + growth_bytes > load(totals.peak_bytes)) return 1;
  const uint32_t weight = weight_for(bytes);
  return one_in(thread, weight) ? weight : 0;
}

void heap_has_grown(Work& work) {
  if (!is_steered()) return;
  follow_time(work.start_ns);
  state.controller.follow_heap(own_small_bytes());
  follow_interval(work.thread);
}

}  // namespace libstat::sampler
