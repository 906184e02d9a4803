#pragma once

#include <cstdint>

namespace libstat {

// Timed allocator calls, each weighted by the number of calls that it stands for.
struct CallTimes {
  uint64_t weight;
  int64_t weighted_ticks;
  uint64_t outlier_ticks;  // what very long calls took beyond a cap, which counts once
  uint64_t max_ticks;
};

// A few consecutive calls that are about to be timed.
struct Burst {
  uint32_t calls_left;
  uint32_t weight;
  int64_t head_start_ticks;  // of the next call: see time_header_read()
};

struct TimerState {
  Burst allocation_burst, free_burst;
  CallTimes allocation_times, free_times, large_times;
  uint32_t calls_per_burst, armed_frees;
  uint64_t burst_ns;
  uint32_t large_calls_per_timing, untimed_large_calls;
  uint64_t large_timed_ns;
  // A recent reading of the thread's CPU clock, and when it was taken.
  uint64_t cpu_ns, cpu_read_ns;
  uint64_t random;
};

}  // namespace libstat
