// Turns the calling thread's stack into an id, writing the frames and modules that are new to the trace.
#pragma once

#include "shim/format/stacks.h"
#include "shim/platform/lock.h"
#include "shim/trace/thread.h"

namespace libstat {

// Guards the unwinder and every table in this folder.
inline constinit Lock stacks_lock;

// Holds stacks_lock, and in a fork first drops the parent's tables. sites.cpp defines it.
class HoldingStacks : public Holding {
 public:
  explicit HoldingStacks(uint64_t patience_ns = kLongPatienceNs);
};

// The caller holds stacks_lock. 0 if there is no stack.
uint32_t capture_stack();
format::Location locate(uintptr_t address);

// For hooks that a collector may call while it has stopped the lock's holder: never waits long. Unless the
// stack is `important`, `auto` takes it only within a budget.
uint32_t try_capture_stack(Work& work, bool important);

// Each makes a system call when it is first used, which a sandbox may forbid.
void warm_up_unwinders();

// Around dlclose, after which an address may mean other code.
void begin_unloading();
void end_unloading();

void reset_frames_after_fork(bool consistent);

}  // namespace libstat
