// The look-up of unwind tables for the shim's private copy of GCC's unwinder.
#pragma once

#include <cstdint>
#include <span>

namespace libstat {

// The bytes of the function's frame description entry. If there are none, the unwinder takes it for the
// outermost.
std::span<const uint8_t> unwind_table_of(uintptr_t address);

}  // namespace libstat
