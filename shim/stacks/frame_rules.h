// What the unwind tables say of each return address. libgcc reads a rule once, and it is kept.
// The caller holds stacks_lock.
#pragma once

#include <unwind.h>

#include <cstdint>
#include <span>

#include "shim/platform/arch.h"

namespace libstat::frame_rules {

// Drops the rules if code has been unloaded.
void follow(uint64_t code_epoch);

struct Walk {
  std::span<void*> addresses;
  // The words of the stack that decided the walk, two for each address at most.
  uintptr_t* slots;
  size_t depth, slot_count;
};
enum class Outcome { whole, new_frame, unusual_frame };

// Many times faster than a general unwinder, for a frame on the thread's own stack. Learning a new frame's
// rule takes a kilobyte of stack or more.
Outcome walk(arch::Frame start, bool may_learn, Walk& result);

// GCC's unwinder believes every table, and hand-written assembly sometimes has a wrong one.
// False if stepping out of this frame would read memory that is not there.
bool leads_somewhere(_Unwind_Context* frame);

void reset_after_fork();

}  // namespace libstat::frame_rules
