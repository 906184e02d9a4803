// The look-up of unwind tables for the shim's private copy of GCC's unwinder.
#pragma once

#include <cstdint>

namespace libstat {

// To the unwinder, code without one is the outermost frame.
bool has_unwind_table(uintptr_t address);

}  // namespace libstat
