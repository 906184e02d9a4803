// This process's hold on the trace file: finding it, and growing it by extents.
#pragma once

#include <string_view>

#include "shim/format/file.h"
#include "shim/format/text.h"

namespace libstat::trace {

inline format::FileHeader* header = nullptr;
// The run's start time, which tells our trace from whatever may be written over it.
inline uint64_t seal = 0;

// Each leaves the file open for the first extent, which must follow.
bool create(std::string_view pattern, std::string_view program, uint32_t flags);
bool join(std::string_view run_value);

// "LIBSTAT_RUN=...", by which descendants find this trace.
using Assignment = format::Text<format::Path::capacity() + 96>;
char* run_assignment();
// Puts "!<seccomp::refused_calls()>" before the run's id.
void set_refused_calls(uint64_t refused_calls);

// Zeroed, mapped, and backed by disk blocks; or null. One caller at a time.
format::ExtentHeader* add_extent(size_t bytes);

// Grows the file ahead of need, before the program gives up the right to open or grow it.
void keep_reserve();

// For a process that joined, but is not to be recorded.
void leave();

}  // namespace libstat::trace
