// Reading the calling thread's return addresses, safely from inside malloc.
#pragma once

#include <cstdint>
#include <span>

namespace libstat {

inline constexpr size_t kMaxDepth = 128;

// Where on the stack a return address should lie.
struct ReturnSlot {
  uintptr_t place;
  uintptr_t address;
};

struct Unwound {
  std::span<void* const> addresses;
  std::span<const ReturnSlot> slots;  // of every frame, the shim's too; only GCC's unwinder gives them
};

// The program's frames, innermost first; empty if there is no safe way to get them. One caller at a time,
// and the result lasts until the next call. `code_epoch` must change whenever code has been unloaded, and be
// odd while some may be going.
Unwound unwind(uint64_t code_epoch, bool wants_slots);

}  // namespace libstat
