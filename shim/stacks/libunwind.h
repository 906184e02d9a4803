// libunwind, cut off from everything in it that is unsafe inside malloc. Its cache of frame layouts makes
// it many times faster than GCC's unwinder, but it costs too much to load unless stacks are dense.
#pragma once

#include <cstdint>
#include <span>

namespace libstat::libunwind {

// At start-up only: dlopen from inside malloc can deadlock.
bool load(void* (*open)(const char*, int));
// For a fork's child, if the fork caught another thread unwinding.
void give_up();

// One caller at a time. See unwind() for `code_epoch`.
bool is_ready(uint64_t code_epoch);
size_t backtrace(std::span<void*> addresses);

}  // namespace libstat::libunwind
