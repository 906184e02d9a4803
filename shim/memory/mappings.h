// The anonymous mappings of the program and of its allocator. Lock-free: the kernel gives each thread its
// own range, so threads meet only where they split a node.
#pragma once

#include "shim/format/stacks.h"

namespace libstat::mappings {

// The mappings that one stack of the program's made. A fork inherits them, but writes only to its own sites.
struct Site {
  format::MappingSiteRecord* record;
  Site* older;
  uint64_t mapped_bytes;  // now, without those that are reserved
  // For the survey of residency.
  uint64_t resident_bytes, unprobed_bytes;
};

struct Owner {
  bool is_allocator = false;
  bool is_reserved = false;  // mapped with no access, so nothing in it is resident
  bool is_shared = false;
  Site* site = nullptr;
  // Of an arena: see assign_arena(). Otherwise 0.
  size_t arena_bytes = 0;
  uint32_t first_word = 0;
};

inline constexpr Owner kAllocator{.is_allocator = true};

// Counts a call of the program's against its stack. Null if there is no room.
Site* count_call(uint32_t frame_id, size_t bytes);
// This image's, newest first.
Site* newest_site();

// Replaces whatever was known of the range.
void assign(uintptr_t start, size_t bytes, const Owner& owner);
// For a range of the allocator's that it will unmap by a call that no hook sees. Its size is a power of two,
// to which it is aligned. Its first word never changes, and so shows whether it is still there.
void assign_arena(uintptr_t start, size_t bytes);
// Call before the range is unmapped: afterwards another thread may be given it.
void remove(uintptr_t start, size_t bytes);
void make_accessible(uintptr_t start, size_t bytes);

// Addresses from some point on that have one owner, or none.
struct Run {
  uintptr_t end;
  bool is_mapped;
  Owner owner;
  uint64_t node_count = 0;  // that it took to find it
};
// It stops looking soon after `limit`, and its work is bounded, so the next run may have the same owner.
// With `only_programs`, the allocator's may show as not mapped.
Run run_at(uintptr_t address, uintptr_t limit, bool only_programs = false);
bool is_allocators(uintptr_t address);

// Without those that are reserved.
uint64_t accessible_bytes(bool of_allocator);
bool would_reach_new_high(size_t bytes);

// Of the root node: see format/mappings.h.
uintptr_t table_address();

}  // namespace libstat::mappings
