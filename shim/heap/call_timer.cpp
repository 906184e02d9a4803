#include "shim/heap/call_timer.h"

#include <utility>

#include "shim/heap/allocator.h"
#include "shim/heap/sampler.h"

namespace libstat {
namespace {

constexpr uint32_t kBurstCalls = 8;
constexpr uint32_t kMostCallsPerBurst = 1 << 16;
constexpr uint32_t kMostLargeCallsPerTiming = 1 << 12;
// A burst costs some thirty readings of a clock, so the interval follows what one costs here.
constexpr uint64_t kClockReadsPerInterval = 24'000;
// So long without a timed call means that the calls have slowed down.
constexpr uint64_t kOverdueNs = 10 * kMillisecond;
// A longer call was most likely preempted, so the excess does not stand for its untimed neighbours.
constexpr int64_t kSmallOutlierTicks = 1 << 15, kLargeOutlierTicks = 1 << 19;
constexpr int64_t kMostEmptyTicks = 1 << 10;

// Doubles `spacing` when events come too fast, and halves it when they come too slowly.
void steer(uint32_t& spacing, uint64_t& last_ns, uint64_t now_ns) {
  const uint64_t elapsed_ns = now_ns - std::exchange(last_ns, now_ns);
  const uint64_t interval_ns = kClockReadsPerInterval * clocks.read_cost_ns;
  if (elapsed_ns < interval_ns / 2) spacing = std::min(kMostCallsPerBurst, spacing + spacing / 8 + 1);
  if (elapsed_ns > interval_ns * 2) spacing = static_cast<uint32_t>(spacing * interval_ns / elapsed_ns) + 1;
}

}  // namespace

void plan_allocation_burst(Thread& thread, uint32_t call_count, uint64_t now_ns) {
  if (now_ns > thread.timing.burst_ns + kOverdueNs && thread.timing.calls_per_burst > call_count)
    thread.timing.calls_per_burst = std::max(call_count, thread.timing.calls_per_burst / 4);
  if (!clocks.has_ticks || sampler::random_below(thread, thread.timing.calls_per_burst) >= call_count) return;
  thread.timing.allocation_burst = {kBurstCalls, std::max(call_count, thread.timing.calls_per_burst), 0};
  steer(thread.timing.calls_per_burst, thread.timing.burst_ns, now_ns);
}

void plan_free_burst(Thread& thread) {
  Burst& burst = thread.timing.free_burst;
  if (burst.calls_left == 0) {
    burst = {kBurstCalls, thread.timing.armed_frees + kBurstCalls, 0};
    steer(thread.timing.calls_per_burst, thread.timing.burst_ns, now_ns());
  }
  if (burst.calls_left == 1)
    thread.timing.armed_frees = sampler::random_below(thread, 2 * thread.timing.calls_per_burst);
  const int64_t room = burst.calls_left == 1 ? thread.timing.armed_frees : 0;
  format::Gauge& frees = thread.record->heap.frees;
  frees.set(frees.value() + room, room);
  if (burst.calls_left > 1) thread.shadow.window_cells[kChunkFrees] = 0;
}

void time_header_read(Thread& thread, const void* address) {
  if (thread.timing.free_burst.calls_left == 0 || allocator.kind != AllocatorKind::chunks ||
      !clocks.has_ticks)
    return;
  const uint64_t before = read_ticks(true);
  const uint64_t start = read_ticks(true);
  load(static_cast<const uint64_t*>(address)[-1]);
  const auto ticks = static_cast<int64_t>(read_ticks(true) - start - (start - before));
  // A hit in any cache is hidden in the call.
  constexpr int64_t kLeastMissTicks = 150;
  thread.timing.free_burst.head_start_ticks =
      ticks >= kLeastMissTicks && ticks < kSmallOutlierTicks ? ticks : 0;
}

CallTimer::CallTimer(Thread& thread, CallKind kind) : thread_(thread) {
  if (kind == CallKind::large) {
    choose_large();
  } else if (Burst& burst =
                 kind == CallKind::free ? thread.timing.free_burst : thread.timing.allocation_burst;
             kind != CallKind::untimed && burst.calls_left > 0) {
    times_ = kind == CallKind::free ? &thread.timing.free_times : &thread.timing.allocation_times;
    weight_ = burst.weight;
    head_start_ticks_ = std::exchange(burst.head_start_ticks, 0);
    fenced_ = (thread.sampling.random >> 40 & 1) != 0;
    if (--burst.calls_left == 0) update_gates();
  }
  if (!clocks.has_ticks) times_ = nullptr;
}

void CallTimer::choose_large() {
  uint32_t& spacing = thread_.timing.large_calls_per_timing;
  const uint64_t coarse_ns = coarse_now_ns();
  thread_.timing.large_coarse_ns = coarse_ns;
  if (coarse_ns >= thread_.timing.large_timed_ns + kOverdueNs) {
    spacing = 1;
  } else if (thread_.timing.untimed_large_calls > 0) {
    thread_.timing.untimed_large_calls--;
    return;
  }
  times_ = &thread_.timing.large_times;
  weight_ = spacing;
  start_ns_ = now_ns();
  start_cpu_ns_ = cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID);
  steer(spacing, thread_.timing.large_timed_ns, start_ns_);
  spacing = std::min(spacing, kMostLargeCallsPerTiming);
  thread_.timing.untimed_large_calls = sampler::random_below(thread_, 2 * spacing - 1);
}

void CallTimer::finish(uint64_t before, uint64_t start, uint64_t end) {
  // The empty reading is what the counter itself costs. If it was interrupted, it says nothing.
  const auto empty_ticks = static_cast<int64_t>(start - before);
  int64_t ticks = static_cast<int64_t>(end - start) - empty_ticks + head_start_ticks_;
  if (empty_ticks > kMostEmptyTicks && weight_ > 1) return;
  ticks = std::max(ticks, -kMostEmptyTicks / 16);
  times_->max_ticks = std::max<int64_t>(static_cast<int64_t>(times_->max_ticks), ticks);
  const bool is_large = start_ns_ != 0;
  if (is_large && ticks > kSmallOutlierTicks) {
    // It may really have taken this long, and the CPU clock tells.
    const uint64_t cpu_ns = cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns_;
    const uint64_t elapsed_ns = now_ns() - start_ns_;
    if (cpu_ns < elapsed_ns)
      ticks = static_cast<int64_t>(static_cast<__uint128_t>(ticks) * cpu_ns / elapsed_ns);
  }
  const int64_t outlier_ticks =
      std::max<int64_t>(0, ticks - (is_large ? kLargeOutlierTicks : kSmallOutlierTicks));
  times_->weight += weight_;
  times_->weighted_ticks += (ticks - outlier_ticks) * weight_;
  times_->outlier_ticks += outlier_ticks;
}

}  // namespace libstat
