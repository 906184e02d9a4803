// Storing a block in the shadow memory, and taking it out again.
#pragma once

#include "shim/heap/allocator.h"

namespace libstat {

struct Block {
  size_t requested_bytes = 0;
  size_t slop_bytes = 0;
  bool is_sampled = false;

  [[nodiscard]] bool is_large() const { return requested_bytes >= format::kLargeBytes; }
};

// What malloc gives for each size, as an allocator with size classes has shown it. Not valid until it has.
LIBSTAT_BUFFER inline constinit format::SizedWord learned_words[kLearnedSizes];

// Asks the allocator. `is_plain`: the block is as malloc would give it, so it shows the class of its size.
Block measure_block(const void* address, size_t requested_bytes, bool is_plain);

// False if there is no memory for its cells.
bool put_block(const void* address, const Block& block);
// For a block that is in no count.
void put_own_block(const void* address);

enum class Found { nothing, own, counted };
// Clears the block's cells.
Found take_block(const void* address, Block& block);
bool is_tracked(const void* address);

}  // namespace libstat
