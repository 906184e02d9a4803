// Timing a few of the allocator's calls. A beat cannot time its own call, which is over, so it asks for the
// next few: every call follows exactly one other, so they are as fair a sample.
#pragma once

#include <optional>

#include "shim/trace/thread.h"

namespace libstat {

void start_timer(Thread& thread);

// Maybe starts a burst, for a beat that came after `call_count` calls.
void plan_allocation_burst(Thread& thread, uint32_t call_count, uint64_t now_ns);

// The hot path reads a chunk's header before glibc's free does, and so takes the cache miss that belongs to
// that call. During a burst the window is closed, and this times the read.
void time_header_read(Thread& thread, const void* address);

[[gnu::always_inline]] inline uint64_t read_ticks(bool fenced) {
  arch::drain_pipeline();
  const uint64_t ticks = arch::ticks();
  if (fenced) arch::drain_pipeline();
  return ticks;
}

// `free` is for one whose countdown has run out.
enum class CallKind { allocation, free, large, untimed };

class CallTimer {
 public:
  // Times nothing if `thread` is null.
  CallTimer(Thread* thread, CallKind kind);

  // A sampling profiler charges a call from when the work before it has retired until its own has. So each
  // reading waits for earlier work. If the call may start during the first reading, its start is hidden; if
  // it may not, it pays for an empty pipeline. Half the calls are timed each way.
  template <class Call>
  [[gnu::always_inline]] auto time(Call call) {
    if (times_ == nullptr) return call();
    const bool fenced = fenced_;
    const uint64_t before = read_ticks(fenced);
    const uint64_t start = read_ticks(fenced);
    const auto result = call();
    finish(before, start, read_ticks(fenced));
    return result;
  }

 private:
  void choose_large();
  std::optional<int64_t> ticks_on_cpu(int64_t ticks);
  void finish(uint64_t before, uint64_t start, uint64_t end);

  TimerState* timing_ = nullptr;
  CallTimes* times_ = nullptr;
  uint32_t weight_ = 0;
  int64_t head_start_ticks_ = 0;
  bool fenced_ = true;
  uint64_t start_ns_ = 0;  // of a large call
};

}  // namespace libstat
