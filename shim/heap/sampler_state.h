#pragma once

#include "shim/format/stacks.h"

namespace libstat {

struct SamplerState {
  uint64_t random;
  uint32_t armed_calls[format::kSmallClassCount];     // 0 if the class has no countdown yet
  uint32_t sample_weights[format::kSmallClassCount];  // 0 if the armed call is only a heartbeat
  uint64_t settled_count, interval_epoch;
  // The latest of those that have no birth mark.
  const void* latest_blocks[format::kShortLifeAllocations + 1];
  uint32_t newest_block;
  int32_t tid;  // that `owns_sites` was decided for
  bool owns_sites;
};

}  // namespace libstat
