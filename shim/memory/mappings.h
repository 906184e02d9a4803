// The anonymous mappings of the program and of its allocator.
#pragma once

#include <optional>

#include "shim/format/stacks.h"

namespace libstat::mappings {

enum class Backing : uint8_t { private_map, shared_map, program_break };

struct Owner {
  bool is_allocator = false;
  bool is_reserved = false;  // mapped with no access, so nothing in it is resident
  Backing backing = Backing::private_map;
  format::MappingSiteRecord* site = nullptr;
  bool operator==(const Owner&) const = default;
};

inline constexpr Owner kAllocator{.is_allocator = true};

// Counts a call of the program's against its stack.
format::MappingSiteRecord* count_call(uint32_t frame_id, size_t bytes);

bool would_reach_new_high(size_t bytes);

// Replaces whatever was known of the range.
void assign(uintptr_t start, size_t bytes, const Owner& owner);
// Call before the range is unmapped: afterwards another thread may be given it. Returns who had its start.
std::optional<Owner> remove(uintptr_t start, size_t bytes);
void make_accessible(uintptr_t start, size_t bytes);

struct Resident {
  // The program's.
  size_t private_bytes = 0;
  size_t break_bytes = 0;  // a part of private_bytes
  size_t shared_bytes = 0;
  size_t allocator_bytes = 0;
};
// With `update_sites`, each site's share is written to the trace.
std::optional<Resident> measure(bool update_sites);

void reset_after_fork();

}  // namespace libstat::mappings
