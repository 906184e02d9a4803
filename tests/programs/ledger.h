// A single-threaded program's own account of its heap: the truth that its report is checked against.
#pragma once

#include <malloc.h>
#include <stdint.h>

#include "tests/programs/common.h"

struct block {
  void* address;
  size_t size;
  size_t usable;  // when it was allocated
};

static struct {
  size_t allocated, allocations, frees, copied, calls;
  size_t unsteady;  // blocks whose usable size changed while they were live, as some of mimalloc 3's do
  size_t live, peak, slop, slop_at_peak, highest_slop;
  size_t large_calls, large_live, large_peak;
} ledger;

static inline int is_large(size_t size) {
  return size >= 128 << 10;
}

static inline void ledger_add(void* address, size_t size) {
  ledger.allocated += size;
  ledger.allocations++;
  ledger.live += size;
  if (is_large(size)) ledger.large_live += size;
  if (ledger.large_live > ledger.large_peak) ledger.large_peak = ledger.large_live;
  ledger.slop += malloc_usable_size(address) - size;
  if (ledger.slop > ledger.highest_slop) ledger.highest_slop = ledger.slop;
  if (ledger.live > ledger.peak || (ledger.live == ledger.peak && ledger.slop < ledger.slop_at_peak)) {
    ledger.peak = ledger.live;
    ledger.slop_at_peak = ledger.slop;
  }
}

static inline void ledger_remove(size_t size, size_t usable) {
  ledger.frees++;
  ledger.live -= size;
  if (is_large(size)) ledger.large_live -= size;
  ledger.slop -= usable - size;
}

// Enters the result of an allocation, which may have failed.
static inline struct block allocated(void* address, size_t size) {
  const struct block result = {address, address ? size : 0, malloc_usable_size(address)};
  if (address) {
    ledger.calls++;
    ledger.large_calls += is_large(size);
    ledger_add(address, size);
  }
  return result;
}

// Enters a free that is about to be made.
static inline void* freeing(struct block block) {
  if (block.address) {
    ledger.calls++;
    ledger.large_calls += is_large(block.size);
    ledger.unsteady += block.usable != malloc_usable_size(block.address);
    ledger_remove(block.size, malloc_usable_size(block.address));
  }
  return block.address;
}

static inline void ledger_resize(struct block* block, size_t old_usable, void* address, size_t size) {
  if (!address && (size != 0 || !block->address)) return;
  ledger.calls++;
  ledger.large_calls += is_large(size) || is_large(block->size);
  if (block->address) ledger_remove(block->size, old_usable);
  if (address) ledger_add(address, size);
  if (address && address != block->address) ledger.copied += size < block->size ? size : block->size;
  block->address = address;
  block->size = size;
  block->usable = malloc_usable_size(address);
}

// Makes `call`, which resizes `block` to `size` as realloc does, and enters it.
#define RESIZE(block, size, call)                                  \
  do {                                                             \
    const size_t old_usable = malloc_usable_size((block).address); \
    ledger_resize(&(block), old_usable, call, size);               \
  } while (0)

static inline void print_ledger(void) {
  say("{\"allocated_bytes\": %zu, \"allocation_count\": %zu, \"free_count\": %zu, \"copied_bytes\": %zu, "
      "\"call_count\": %zu, \"end_live_bytes\": %zu, \"max_live_bytes\": %zu, \"slop_at_peak_bytes\": %zu, "
      "\"highest_slop_bytes\": %zu, \"unsteady_count\": %zu, \"large_call_count\": %zu, "
      "\"large_max_live_bytes\": %zu}\n",
      ledger.allocated, ledger.allocations, ledger.frees, ledger.copied, ledger.calls, ledger.live,
      ledger.peak, ledger.slop_at_peak, ledger.highest_slop, ledger.unsteady, ledger.large_calls,
      ledger.large_peak);
}
