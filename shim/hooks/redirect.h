// Reaching the calls that a preload alone does not: operator new, allocators' own entry points, an allocator
// that was preloaded ahead of the shim, and plugins that bind straight to libc.
#pragma once

#include <cstdint>

namespace libstat {

// Finds what the malloc family must forward to. Returns the format::ProcessFlag bits that follow from it.
uint32_t find_allocator();

// Where a preload has replaced only the malloc of the program's allocator, gives operator new and delete back
// to the C++ runtime, and strdup to libc. jemalloc's delete calls free, and would hand its blocks to the
// other allocator.
void complete_allocator_swap();

void redirect_to_hooks();

// Makes even a lookup that starts at libc find the hooks. False if libc is not the allocator.
bool redirect_libc_malloc();

}  // namespace libstat
