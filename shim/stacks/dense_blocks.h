// The stack of each small block, when every block has one. A hash table of them all would outgrow the cache;
// here blocks that are neighbours in the heap are neighbours in the table. The caller holds stacks_lock.
#pragma once

#include <cstddef>
#include <cstdint>

namespace libstat::dense_blocks {

inline constexpr size_t kMaxBytes = 4096;
// Blocks lie at least 1 << cell_shift bytes apart.
inline unsigned cell_shift = 3;
inline uint64_t live_bytes = 0;

// 1 + the frame id of the block at `address`, or 0. Null if there is no cell, or no memory for one.
uint32_t* find(uintptr_t address, bool create);

void clear(bool consistent);

}  // namespace libstat::dense_blocks
