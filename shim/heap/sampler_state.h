#pragma once

#include "shim/format/stacks.h"

namespace libstat {

struct SamplerState {
  uint64_t random;
  uint32_t armed_calls[format::kSmallClassCount];     // 0 if the class has no countdown yet
  uint32_t sample_weights[format::kSmallClassCount];  // 0 if the armed call is only a heartbeat
  uint64_t settled_count, gap_epoch;
  const void* latest_blocks[format::kShortLifeAllocations + 1];  // of those sampled
  uint64_t latest_block_count;
};

}  // namespace libstat
