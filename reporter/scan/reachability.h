// Deciding which blocks the program can still reach. All its memory is a root, except what is known not to
// be: blocks, the allocator's and the shim's own memory, and the unused parts of stacks.
#pragma once

#include "reporter/scan/blocks.h"
#include "reporter/scan/snapshot.h"

namespace libstat::scan {

struct MemoryUses {
  RangeSet allocator;  // its blocks and its free memory
  RangeSet allocator_data;
  Range free_lists;  // as in GlibcHeap
  RangeSet shadow;
  RangeSet shim;  // but the shadow memory
  // Blocks that the shim never saw may lie anywhere in the allocator's memory, which is then a root.
  bool has_unseen_blocks = false;
};

void mark_reachable(const Snapshot& snapshot, const MemoryUses& uses, Blocks& blocks);

}  // namespace libstat::scan
