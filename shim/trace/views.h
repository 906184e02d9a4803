// The parts of the trace that this process has mapped, and letting go of them all.
#pragma once

#include <cstddef>
#include <cstdint>

#include "shim/format/file.h"

namespace libstat::trace {

inline format::FileHeader* header = nullptr;
// The run's start time, which tells our trace from whatever may be written over it.
inline uint64_t seal = 0;

// Null on failure. With no descriptor, an earlier view is stretched to reach the offset.
void* map_view(long fd, uint64_t offset, size_t bytes);
bool is_in_view(const void* address);
// So that they do not count against the program's limit of locked memory.
void unlock_views();

// The file was cut short or overwritten, or its disk is full. Puts blank private memory in place of every
// view, so that hooks in progress finish harmlessly, and ends the recording. Async-signal-safe.
// False if some view still shows the file.
bool abandon();
inline bool is_abandoned = false;

}  // namespace libstat::trace
