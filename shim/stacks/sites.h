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
  uint32_t birth;   // the thread's count of allocations then, from a start of its own
};

// By address. With `all`, small blocks are in dense_blocks instead.
inline constinit FlatMap<SampledBlock> sampled_blocks;

// Any peak that the thread has reached must be published first, so that sites keep their bytes at it.
// Returns its site, or null if there is no room.
const format::SiteRecord* add_sampled_block(Thread& thread, const void* block, size_t requested_bytes,
                                            size_t slop_bytes, uint32_t weight);
// For one step of a rapid growth, whose live bytes an earlier sample stands for.
const format::SiteRecord* add_brief_block(size_t requested_bytes, size_t slop_bytes, uint32_t weight);
// Takes it out of the tables, and back in if its realloc fails. It has no site if it was not there.
SampledBlock take_sampled_block(const Thread& thread, const void* block, size_t requested_bytes);
bool put_sampled_block(const void* block, const SampledBlock& sampled);
void count_sampled_free(const Thread& thread, const SampledBlock& block);

void reset_sites_after_fork();

}  // namespace libstat
