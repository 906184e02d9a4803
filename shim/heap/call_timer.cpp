#include "shim/heap/call_timer.h"

#include <utility>

#include "shim/heap/allocator.h"
#include "shim/platform/hash.h"

namespace libstat {
namespace {

constexpr uint32_t kBurstCalls = 8;
constexpr uint32_t kFirstCallsPerBurst = 8;
constexpr uint32_t kMostCallsPerBurst = 1 << 16;
constexpr uint32_t kMostLargeCallsPerTiming = 1 << 12;
// A burst costs some thirty readings of a clock, so the interval follows what one costs here.
constexpr uint64_t kClockReadsPerInterval = 24'000;
// So long without a timed call means that the calls have slowed down.
constexpr uint64_t kOverdueNs = 10 * kMillisecond;
// A longer call was most likely preempted, so the excess does not stand for its untimed neighbours.
constexpr int64_t kSmallOutlierTicks = 1 << 15, kLargeOutlierTicks = 1 << 19;
constexpr int64_t kMostEmptyTicks = 1 << 10;

uint32_t random_below(TimerState& timing, uint32_t limit) {
  return static_cast<uint32_t>((hash_with(0, timing.random += 0x9e37'79b9'7f4a'7c15) >> 32) * limit >> 32);
}

void read_cpu_clock(TimerState& timing) {
  timing.cpu_ns = cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID);
  timing.cpu_read_ns = now_ns();
}

// Widens `spacing` when events come too fast, and narrows it when they come too slowly.
void steer(uint32_t& spacing, uint64_t& last_ns, uint64_t now_ns) {
  const uint64_t elapsed_ns = now_ns - std::exchange(last_ns, now_ns);
  const uint64_t interval_ns = kClockReadsPerInterval * clocks.read_cost_ns;
  if (elapsed_ns < interval_ns / 2) spacing = std::min(kMostCallsPerBurst, spacing + spacing / 8 + 1);
  if (elapsed_ns > interval_ns * 2) spacing = static_cast<uint32_t>(spacing * interval_ns / elapsed_ns) + 1;
}

void plan_free_burst(Thread& thread) {
  Burst& burst = thread.timing.free_burst;
  if (burst.calls_left == 0) {
    burst = {kBurstCalls, thread.timing.armed_frees + kBurstCalls, 0};
    steer(thread.timing.calls_per_burst, thread.timing.burst_ns, now_ns());
  }
  if (burst.calls_left == 1)
    thread.timing.armed_frees = random_below(thread.timing, 2 * thread.timing.calls_per_burst);
  const int64_t room = burst.calls_left == 1 ? thread.timing.armed_frees : 0;
  format::Gauge& frees = thread.record->heap.frees;
  frees.set(frees.value() + room, room);
  if (burst.calls_left > 1) thread.shadow.window_cells[kChunkFrees] = 0;
}

}  // namespace

void start_timer(Thread& thread) {
  thread.timing.random = hash_with(now_ns(), address_of(&thread));
  thread.timing.calls_per_burst = kFirstCallsPerBurst;
  // Even a thread that allocates once has a time.
  thread.timing.allocation_burst = {1, 1, 0};
}

void plan_allocation_burst(Thread& thread, uint32_t call_count, uint64_t now_ns) {
  if (now_ns > thread.timing.burst_ns + kOverdueNs && thread.timing.calls_per_burst > call_count)
    thread.timing.calls_per_burst = std::max(call_count, thread.timing.calls_per_burst / 4);
  if (!clocks.has_ticks || random_below(thread.timing, thread.timing.calls_per_burst) >= call_count) return;
  thread.timing.allocation_burst = {kBurstCalls, std::max(call_count, thread.timing.calls_per_burst), 0};
  steer(thread.timing.calls_per_burst, thread.timing.burst_ns, now_ns);
}

void time_header_read(Thread& thread, const void* address) {
  if (thread.timing.free_burst.calls_left == 0 || allocator.encoding != format::ShadowEncoding::chunks ||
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

CallTimer::CallTimer(Thread* thread, CallKind kind) {
  if (thread == nullptr || kind == CallKind::untimed) return;
  timing_ = &thread->timing;
  if (kind == CallKind::free) plan_free_burst(*thread);
  if (kind == CallKind::large) {
    choose_large();
  } else if (Burst& burst = kind == CallKind::free ? timing_->free_burst : timing_->allocation_burst;
             burst.calls_left > 0) {
    times_ = kind == CallKind::free ? &timing_->free_times : &timing_->allocation_times;
    weight_ = burst.weight;
    head_start_ticks_ = std::exchange(burst.head_start_ticks, 0);
    fenced_ = (timing_->random >> 40 & 1) != 0;
    if (--burst.calls_left == 0) update_gates();
  }
  if (!clocks.has_ticks) times_ = nullptr;
}

void CallTimer::choose_large() {
  uint32_t& spacing = timing_->large_calls_per_timing;
  if (spacing == 0 || coarse_now_ns() >= timing_->large_timed_ns + kOverdueNs) {
    spacing = 1;
  } else if (timing_->untimed_large_calls > 0) {
    timing_->untimed_large_calls--;
    return;
  }
  times_ = &timing_->large_times;
  weight_ = spacing;
  // On a busy processor, that system call is where the thread is preempted, and the next call runs with cold
  // caches. So one that stands for others makes do with the reading after the last.
  if (weight_ == 1) read_cpu_clock(*timing_);
  start_ns_ = now_ns();
  steer(spacing, timing_->large_timed_ns, start_ns_);
  spacing = std::min(spacing, kMostLargeCallsPerTiming);
  timing_->untimed_large_calls = random_below(*timing_, 2 * spacing - 1);
}

// A large call may really take long, and the CPU clock tells. Nothing if it cannot.
std::optional<int64_t> CallTimer::ticks_on_cpu(int64_t ticks) {
  const uint64_t end_ns = now_ns();
  const uint64_t call_ns = end_ns - start_ns_;
  const uint64_t since_reading_ns = end_ns - timing_->cpu_read_ns;
  const uint64_t cpu_before_ns = timing_->cpu_ns;
  read_cpu_clock(*timing_);
  const uint64_t cpu_ns = timing_->cpu_ns - cpu_before_ns;
  if (ticks <= kSmallOutlierTicks || timing_->cpu_ns == format::kUnknown || cpu_ns >= since_reading_ns)
    return ticks;
  // The thread may have been away during the call, or before it.
  const uint64_t away_ns = since_reading_ns - cpu_ns;
  if (away_ns >= call_ns || (weight_ > 1 && 2 * away_ns > call_ns)) return std::nullopt;
  return static_cast<int64_t>(static_cast<__uint128_t>(ticks) * (call_ns - away_ns) / call_ns);
}

void CallTimer::finish(uint64_t before, uint64_t start, uint64_t end) {
  // The empty reading is what the counter itself costs. If it was interrupted, it says nothing.
  const auto empty_ticks = static_cast<int64_t>(start - before);
  int64_t ticks = static_cast<int64_t>(end - start) - empty_ticks + head_start_ticks_;
  if (empty_ticks > kMostEmptyTicks && weight_ > 1) return;
  ticks = std::max(ticks, -kMostEmptyTicks / 16);
  times_->max_ticks = std::max<int64_t>(static_cast<int64_t>(times_->max_ticks), ticks);
  const bool is_large = start_ns_ != 0;
  if (is_large) {
    const std::optional<int64_t> own_ticks = ticks_on_cpu(ticks);
    if (!own_ticks) return;
    ticks = *own_ticks;
  }
  const int64_t outlier_ticks =
      std::max<int64_t>(0, ticks - (is_large ? kLargeOutlierTicks : kSmallOutlierTicks));
  times_->weight += weight_;
  times_->weighted_ticks += (ticks - outlier_ticks) * weight_;
  times_->outlier_ticks += outlier_ticks;
}

}  // namespace libstat
