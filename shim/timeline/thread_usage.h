// Keeps the kernel's figures in each thread's record up to date.
#pragma once

#include "shim/platform/slice.h"
#include "shim/trace/thread.h"

namespace libstat {

// What needs no descriptor.
void refresh_thread_clock(const Thread& thread);

// That, and what only /proc has: the run-queue time, migrations, and other threads' names. This and the rest
// are only for a critical section.
void refresh_thread(const Thread& thread);
void refresh_every_thread();

// Goes round the threads in slices, and pauses between rounds.
class ThreadDetails {
 public:
  void advance(Slice& slice);

 private:
  const Thread* next_ = nullptr;
  uint64_t round_cost_ns_ = 0, due_ns_ = 0;
};

}  // namespace libstat
