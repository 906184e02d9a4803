// Chooses the allocations that get a stack, and the moments at which a thread looks at the clock.
//
// Each allocation is a sample with probability 1/weight, where the weight is about interval/size. It is the
// same for a whole size class, so the calls until the next sample follow a geometric law, and the hot path
// just counts them off. That law has no memory, so a countdown may be cut short or drawn again at any time
// without bias. It is cut short at a heartbeat, which keeps the timeline and the call timer going.
#pragma once

#include "shim/platform/hash.h"
#include "shim/trace/thread.h"

namespace libstat::sampler {

void start_image(uint64_t start_ns);
void start_thread(Thread& thread);

inline uint64_t next_random(Thread& thread) {
  return hash_with(0, thread.sampling.random += 0x9e37'79b9'7f4a'7c15);
}

inline uint32_t random_below(Thread& thread, uint32_t limit) {
  return static_cast<uint32_t>((next_random(thread) >> 32) * limit >> 32);
}

struct Beat {
  uint32_t call_count;  // of the size class, since its last beat
  uint32_t weight;      // of this call
};
// The countdown of a small size class has run out: settles the class's counts and starts the next countdown.
Beat choose_at_beat(Work& work, size_t size_class);

// Returns the weight of a large block, which has no countdown. `growth_bytes` is `bytes`, less the old size
// for a realloc.
uint32_t choose_large(Work& work, size_t bytes, int64_t growth_bytes);

// The thread has flushed a balance that rose.
void heap_has_grown(Work& work);

// The sample that `work` took goes against the budget.
void charge(const Work& work, size_t bytes, uint32_t weight);

}  // namespace libstat::sampler
