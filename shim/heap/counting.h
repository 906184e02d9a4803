// Counting any block: large or sampled ones, those of an unknown allocator, and all that the hot path
// passes on.
#pragma once

#include "shim/heap/hot_path.h"
#include "shim/heap/samples.h"

namespace libstat {

// A block that is out of the tables, so that its address may be reused, but is still counted as live.
struct RetiredBlock : Block {
  Found found = Found::nothing;
  samples::Taken sample{};

  [[nodiscard]] bool is_large() const {
    return found == Found::counted && requested_bytes >= format::kLargeBytes;
  }
};

// For `plain`, see measure_word().
void count_allocation(Thread& thread, void* address, size_t bytes, bool plain);

// Both come before the real call: after it, the memory may be gone, or another thread's.
RetiredBlock retire_block(const void* address);
void before_release(Thread& thread, const void* address, RetiredBlock& block, size_t kept_bytes);
// The realloc failed.
void restore_block(const void* address, const RetiredBlock& block);

// Leaves count_free_call() to the caller.
void count_free(Thread& thread, const RetiredBlock& block);
void count_reallocation(Thread& thread, const RetiredBlock& old, bool moved, void* address, size_t bytes);

// A block that was allocated while the shim or the allocator was at work.
void note_nested_allocation(const void* address);

}  // namespace libstat
