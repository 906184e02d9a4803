// GCC's unwinder believes every unwind table, and hand-written assembly sometimes has a wrong one.
// The caller holds stacks_lock.
#pragma once

#include <unwind.h>

#include <cstdint>

namespace libstat {

// False if stepping out of this frame would read memory that is not there.
bool leads_somewhere(_Unwind_Context* frame, uint64_t code_epoch);

void reset_frame_checks_after_fork();

}  // namespace libstat
