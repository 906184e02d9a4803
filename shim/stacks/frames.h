// Turns the calling thread's stack into an id. Any number of threads may do so at once, and none waits.
#pragma once

#include "shim/format/stacks.h"
#include "shim/trace/thread.h"

namespace libstat {

// Gives what a frame id (0 if there is no stack) stands for to `owner`: a number under 1 << 24, or 0.
using StackResolver = uint32_t (*)(uint32_t frame_id, uint32_t owner);

// What `resolve` gives for this stack. The answer is cached, so `resolve` runs only for a new stack or owner.
uint32_t capture_stack(StackResolver resolve, uint32_t owner);

// The frame id, or 0. Unless the stack is `important`, `auto` takes it only within a budget.
uint32_t try_capture_stack(Work& work, bool important);

format::Location locate(uintptr_t address);

// GCC's unwinder makes a system call when it is first used, which a sandbox may forbid.
void warm_up_unwinders();

// Around dlclose, after which an address may mean other code.
void begin_unloading();
void end_unloading();

}  // namespace libstat
