// What the side table holds for a block: enough for `free` to learn the size that was requested.
//
// A block under 128 KiB owns one cell for each 32 (glibc) or 8 (others) of its bytes. The first is 0 if the
// block is not ours. The hot path reads the compact forms. S is set if the block is sampled.
//
//              glibc                          other allocators
//   compact    0sssssss  slop + kSlopBias     a SizedWord
//   coded      1Scccccc                       00ccccS0
//
// A larger block has an entry in a coarser table, which stays in the cache and costs next to no memory.
#pragma once

#include "shim/heap/sized_word.h"
#include "shim/memory/shadow.h"

namespace libstat {

struct Block {
  size_t requested_bytes = 0;
  size_t slop_bytes = 0;
  bool sampled = false;
};

// Two large blocks cannot start in the same 128 KiB.
struct LargeEntry {
  const void* address;
  Block block;

  static uintptr_t index_of(const void* address) {
    return shadow::kFirstExtraCell + address_of(address) / format::kLargeBytes * sizeof(LargeEntry);
  }
};
static_assert(shadow::kLeafCells % sizeof(LargeEntry) == 0);

// (header | kFlags) - requested is the slop plus this, so neither direction needs another step.
inline constexpr int kSlopBias = 15;

// Asks the allocator. `plain`: the block is as malloc would give it, so it shows the class of its size.
SizedWord measure_word(const void* address, size_t requested_bytes, bool plain);

// Fills in the slop. False if there is no memory for the table.
bool put_block(const void* address, Block& block, bool plain = false);
void put_own_block(const void* address);

enum class Found { nothing, own, counted };
// Clears the block's cells.
Found take_block(const void* address, Block& block);
bool is_tracked(const void* address);

}  // namespace libstat
