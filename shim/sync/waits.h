// Timing a wait, and charging it to its thread and to the object waited on.
#pragma once

#include "shim/format/stacks.h"
#include "shim/trace/thread.h"

namespace libstat {

using format::SyncKind;

inline format::SyncCounters& counters_of(format::ThreadRecord& record, SyncKind kind) {
  return record.sync.kinds[static_cast<size_t>(kind)];
}

// Cancellation unwinds past one of these, so it has no destructor. See abandon_wait().
class Wait {
 public:
  Wait(Thread& thread, SyncKind kind, const volatile void* object);
  void end(bool completed) const;

 private:
  SyncKind kind_;
  format::LockRecord* lock_ = nullptr;
  format::ThreadRecord* record_;
  uint64_t start_ns_ = 0;
  uint64_t earlier_waits_ns_ = 0;
};

template <class Block, class Completed>
auto wait_for(SyncKind kind, const volatile void* object, Block block, Completed completed) {
  Thread* thread = program_thread();
  if (thread == nullptr) return block();
  const Wait wait(*thread, kind, object);
  const auto result = block();
  wait.end(completed(result));
  return result;
}

inline void count_yield() {
  if (Thread* thread = program_thread(); thread != nullptr) thread->record->sync.yield_count++;
}

// Counts a wait that the thread left by cancellation or a jump.
void abandon_wait(Thread& thread);

void reset_waits_after_fork();

}  // namespace libstat
