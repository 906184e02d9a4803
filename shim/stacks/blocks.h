// The live samples by address, in the tables of format/blocks.h. All of it is lock-free. Only the thread that
// is allocating or freeing a block touches its entry.
#pragma once

#include <span>

#include "shim/format/blocks.h"
#include "shim/trace/records.h"

namespace libstat::sampled_blocks {

inline constexpr size_t kMaxDenseBytes = format::BlockTables::kMaxDenseBytes;

// A fork keeps its parent's samples, to tell what is resident. The allocator sets `cell_shift`: its blocks
// lie at least 1 << cell_shift bytes apart.
inline constinit format::BlockTables tables{};

// Whether only the block's site is kept.
inline bool is_dense(size_t requested_bytes) {
  return trace::identity.stack_mode == format::StackMode::all && requested_bytes <= kMaxDenseBytes;
}

// False if there is no memory.
bool put(uintptr_t address, const format::BlockSample& sample);
// Takes it out. Its site id is 0 if it was not there.
format::BlockSample take(uintptr_t address, size_t requested_bytes);

struct Live {
  uintptr_t address;
  uint64_t requested_bytes;
  uint32_t weight;
};

// Zeros are the start.
struct Cursor {
  size_t level, slot;
  bool is_done;
};

// Fills `out` with the next live samples that are not dense, and looks at a bounded number of slots.
std::span<Live> next_live(Cursor& cursor, std::span<Live> out);

}  // namespace libstat::sampled_blocks
