// The mean bytes between samples. Each sample adds its gap to the variance, so `auto` keeps the gap as even
// as its budget of time allows: what samples cost widens it smoothly, and passing time narrows it.
// Threads may race on it, since any gap gives unbiased sums.
#pragma once

#include "shim/trace/thread.h"

namespace libstat::gap {

// Large blocks have their own, or a run of them would leave the small ones without a sample.
inline uint64_t small_bytes = 0, large_bytes = 0;
// Rises when the small gap has narrowed so much that countdowns should be drawn again.
inline uint64_t epoch = 0;

inline uint64_t& for_block(size_t bytes) {
  return bytes < format::kLargeBytes ? small_bytes : large_bytes;
}

inline bool is_steered() {
  return trace::identity.stack_mode == format::StackMode::automatic ||
         trace::identity.stack_mode == format::StackMode::off;
}

void start(uint64_t now_ns);
void follow_time(uint64_t now_ns);
// Narrows the small gap while the heap grows, since those blocks may be the peak's.
void follow_growth();

void paid_for_stack(const Work& work, size_t block_bytes, uint32_t weight, uint64_t site_sample_count);

}  // namespace libstat::gap
