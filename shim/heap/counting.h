// Counting all that the hot path passes on: large and sampled blocks, those outside a window, those of an
// unknown allocator, and calls from a signal handler that interrupted the shim.
#pragma once

#include "shim/heap/blocks.h"
#include "shim/heap/counters.h"
#include "shim/heap/samples.h"

namespace libstat {

// Tells the trace where this image's shadow memory is.
void start_heap();

// Each comes after the real call, and returns `address`, which may be null. For `is_plain`, see
// measure_block().
void* count_allocation(void* address, size_t bytes, bool is_plain);
// The block is stored and tallied, but its growth is not yet in the balance.
[[gnu::cold]] void* count_beat(void* address, size_t bytes, int64_t growth_bytes);
// The balance has moved by more than the batch threshold.
[[gnu::cold]] void* flush_growth(void* address);
[[gnu::cold]] void flush_shrinkage();
// For a realloc whose old block the hot path has counted.
[[gnu::cold]] void count_resize(Resize resize);

// A block that is out of the tables, so that its address may be reused, but is still counted as live.
struct RetiredBlock : Block {
  Found found = Found::nothing;
  samples::Taken sample{};
};

// Comes before the real call: after it, the memory may be gone, or another thread's.
RetiredBlock retire_block(Thread& thread, const void* address, size_t kept_bytes);

// One of these three follows. The realloc failed:
void restore_block(const void* address, const RetiredBlock& block);
// True if the free is to be timed.
bool count_free(const RetiredBlock& block, bool may_be_timed);
void count_reallocation(const RetiredBlock& old, bool has_moved, void* address, size_t bytes);

// For a free that is not timed, since its call is not ours to make. Comes before it.
void count_unhooked_free(void* address);

// Stale words in a new block would hide leaks from the scan at exit. Does nothing in any other run.
void clear_for_scan(void* address, size_t bytes, size_t initialised_bytes);

}  // namespace libstat
