// Reading the calling thread's return addresses, safely from inside malloc.
#pragma once

#include <cstdint>
#include <span>

namespace libstat {

inline constexpr size_t kMaxDepth = 128;

struct Unwound {
  std::span<void* const> addresses;
  // The addresses of the words that decided it, in the shim's frames too. Empty unless every frame was plain.
  std::span<const uintptr_t> slots;
};

// The program's frames, innermost first; empty if there is no safe way to get them. One caller at a time,
// and the result lasts until the next call. `code_epoch` must change whenever code has been unloaded, and be
// odd while some may be going.
Unwound unwind(uint64_t code_epoch);

// Each unwinder makes a system call when it is first used.
void use_each_unwinder(uint64_t code_epoch);

}  // namespace libstat
