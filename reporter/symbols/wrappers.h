// Wrappers allocate or wait on behalf of their callers, so a report blames the caller.
#pragma once

#include "reporter/symbols/frame.h"

namespace libstat {

// The C and C++ run-time libraries, the loader and the allocators: wrappers throughout.
bool is_runtime_module(std::string_view path);

// Standard-library code, and the allocation helpers of well-known programs.
bool is_known_wrapper(const Frame& frame);

// A helper that does nothing but allocate, so that whatever it calls is part of it.
bool is_allocation_helper(const Frame& frame);

// Whether a shell pattern matches the frame's function, with or without its scope and template arguments,
// or the name of its file or module.
bool frame_matches(const Frame& frame, const std::string& pattern);

}  // namespace libstat
