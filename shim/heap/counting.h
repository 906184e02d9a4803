// Counting any block: large or sampled ones, those of an unknown allocator, and all that the hot path
// passes on.
#pragma once

#include "shim/heap/hot_path.h"
#include "shim/stacks/sites.h"

namespace libstat {

// A block that is out of the tables, so that its address may be reused, but is still counted as live.
struct RetiredBlock : Block {
  Found found = Found::nothing;
  SampledBlock sample{};  // no site unless it was sampled

  [[nodiscard]] bool is_large() const {
    return found == Found::counted && requested_bytes >= format::kLargeBytes;
  }
};

struct Call {
  bool plain = false;  // see put_block()
  bool wants_clock = true;
};

void count_allocation(Thread& thread, void* address, size_t bytes, Call call);

// Both come before the real call: after it, the memory may be gone, or another thread's.
RetiredBlock retire_block(const void* address);
void before_release(Thread& thread, const void* address, RetiredBlock& block, size_t kept_bytes, Call call);
// Part of before_release(), for a block that was retired without it.
void take_sample(const Thread& thread, const void* address, RetiredBlock& block);
// The realloc failed.
void restore_block(const void* address, const RetiredBlock& block);

// Leaves count_free_call() to the caller.
void count_free(Thread& thread, const RetiredBlock& block, Call call);
void count_reallocation(Thread& thread, const RetiredBlock& old, bool moved, void* address, size_t bytes,
                        Call call);

// Takes a stack for a block that is in the table, but not yet in the balance.
void sample_block(Work& work, const void* address, uint32_t weight);
// The same, unless a realloc has left the block its sample. Then only the call counts.
void sample_large(Work& work, const void* address, const Block& block, uint32_t weight);

// A block that was allocated while the shim or the allocator was at work.
void note_nested_allocation(const void* address);

}  // namespace libstat
