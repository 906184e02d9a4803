// Timing a wait, showing it in the trace while it lasts, and charging it to its thread, stack and object.
#pragma once

#include "shim/sync/holds.h"

namespace libstat {

// Cancellation unwinds past one of these, so it has no destructor. See abandon_wait().
class Wait {
 public:
  explicit Wait(const WaitCall& call) : call_(call) {
    if (program_thread() != nullptr) with_stack_room([this] { begin(); });
  }
  // A lock that was `completed` is now held.
  void end(bool completed) {
    if (record_ != nullptr) with_stack_room([this, completed] { finish(completed); });
  }

 private:
  void begin();
  void finish(bool completed);

  const WaitCall& call_;
  const format::ThreadRecord* record_ = nullptr;
  bool is_open_ = false;
  bool has_left_mutex_ = false;
  bool has_interrupted_ = false;
};

template <class Block, class Completed>
[[gnu::noinline]] auto wait_for(const WaitCall& call, const Block& block, Completed completed) {
  Wait wait(call);
  const auto result = block();
  wait.end(completed(result));
  return result;
}

inline void count_yield() {
  if (Thread* thread = program_thread(); thread != nullptr) thread->record->sync.yield_count++;
}

inline void count_failed_tries(SyncKind kind, uint64_t count = 1) {
  if (Thread* thread = program_thread(); thread != nullptr)
    counters_of(*thread->record, kind).spin_count += count;
}

// Counts a wait that the thread left by cancellation or a jump.
void abandon_wait(Thread& thread);

}  // namespace libstat
