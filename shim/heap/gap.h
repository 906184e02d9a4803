// The mean bytes between samples. Each sample adds its gap to the variance, so `auto` keeps the gap as even
// as its budget of time allows: what samples cost widens it smoothly, and passing time narrows it.
// Threads may race on it, since any gap gives unbiased sums.
#pragma once

#include "shim/trace/thread.h"

namespace libstat::gap {

inline uint64_t bytes;
// Rises when the gap has narrowed so much that countdowns should be drawn again.
inline uint64_t epoch;

inline bool is_steered() {
  return trace::process->stack_mode == format::StackMode::automatic ||
         trace::process->stack_mode == format::StackMode::off;
}

void start(uint64_t now_ns);
void follow_time(Thread& thread, uint64_t now_ns);
// Narrows it while the heap grows, since those blocks may be the peak's.
void follow_growth(Thread& thread);

// Whether there is time for a stack that the gap does not call for.
bool affords_extra(bool is_major);
void paid_for_stack(const Work& work, uint64_t site_sample_count, bool is_extra);

}  // namespace libstat::gap
