// Sampled blocks, and the call sites that they count against. The caller holds stacks_lock.
#pragma once

#include "shim/platform/flat_map.h"
#include "shim/stacks/frames.h"

namespace libstat {

struct SampledBlock {
  uint64_t requested_bytes : 48;
  uint64_t
      fork_depth : 16;  // a fork keeps its parent's samples, to tell what is resident, but not their sites
  format::SiteRecord* site;
  uint32_t weight;  // the blocks that it stands for
  uint32_t birth;   // see birth_mark()
};

// By address.
inline constinit FlatMap<SampledBlock, 10> sampled_blocks;

// Rises by one with each of the thread's allocations, from a start of its own.
uint32_t birth_mark(const Thread& thread);

// Any peak that the thread has reached must be published first, so that sites keep their bytes at it.
// Returns its site, or null if there is no room.
const format::SiteRecord* add_sampled_block(const Thread& thread, const void* block, size_t requested_bytes,
                                            size_t slop_bytes, uint32_t weight);
void count_sampled_free(const Thread& thread, const SampledBlock& block);

void reset_sites_after_fork();

}  // namespace libstat
