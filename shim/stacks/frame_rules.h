// What the unwind tables say of each return address. libgcc reads a rule once, and it is kept.
// The caller holds stacks_lock.
#pragma once

#include <unwind.h>

#include <cstdint>
#include <span>

namespace libstat::frame_rules {

// Drops the rules if code has been unloaded.
void follow(uint64_t code_epoch);

// Fills in `depth` return addresses, and the slots on the stack that held all but the first, many times
// faster than a general unwinder. Only for a thread on its own stack, with room to spare. False at a frame
// that needs a general one, such as a signal's.
bool walk(std::span<void*> addresses, uintptr_t* slots, size_t& depth);

// GCC's unwinder believes every table, and hand-written assembly sometimes has a wrong one.
// False if stepping out of this frame would read memory that is not there.
bool leads_somewhere(_Unwind_Context* frame);

void reset_after_fork();

}  // namespace libstat::frame_rules
