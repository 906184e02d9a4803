// Estimates how much of the live heap has been touched, from its sampled blocks.
#pragma once

#include "shim/memory/page_probe.h"
#include "shim/stacks/blocks.h"

namespace libstat {

class LiveSurvey {
 public:
  void begin(uint64_t probe_count);
  // False once it is done.
  bool step(PageProbe& probe);

  // The live totals are exact, and the samples tell what share of them is resident.
  [[nodiscard]] uint64_t resident_bytes(uint64_t live_bytes) const;

 private:
  struct Share {
    uint64_t resident_bytes = 0, all_bytes = 0;
    // One probe stands for this many bytes of the heap, so light samples pool theirs.
    uint64_t bytes_per_probe = 0, pooled_bytes = 0;
  };
  void add(const sampled_blocks::Live& block, PageProbe& probe);

  sampled_blocks::Cursor cursor_{};
  Share small_, large_;
  uint64_t dense_bytes_ = 0;  // with every stack, the blocks that are too small to be visited
  uint64_t most_probes_ = 1;
};

}  // namespace libstat
