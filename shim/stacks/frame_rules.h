// Walking a stack by what the unwind tables say of each return address. libgcc reads each rule once, and it
// is cached. That is many times faster than a general unwinder.
//
// `code_epoch` must change whenever code has been unloaded.
#pragma once

#include <unwind.h>

#include <cstdint>
#include <span>

#include "shim/platform/arch.h"

namespace libstat::frame_rules {

// The most frames of a walk, the shim's own included.
inline constexpr size_t kMaxWalkDepth = 144;

// Folds the stack's return addresses into `hash`. False if a frame is unusual, or its rule is not yet known.
// It needs next to no stack.
bool hash_stack(const arch::Frame& start, uint64_t code_epoch, uint64_t& hash);

// The same, but it learns new rules and keeps the addresses, innermost first. Returns their number, or 0 if a
// frame is unusual. Call it in a critical section.
size_t read_stack(const arch::Frame& start, uint64_t code_epoch, uint64_t& hash,
                  std::span<uintptr_t, kMaxWalkDepth> addresses);

// GCC's unwinder believes every table, and hand-written assembly sometimes has a wrong one.
// False if stepping out of this frame would read memory that is not there.
bool leads_somewhere(_Unwind_Context* frame, uint64_t code_epoch);

}  // namespace libstat::frame_rules
