// All that counting needs from sampling. A weight is the number of blocks that a sample stands for, and is 0
// for a block that is no sample.
//
// Counting keeps a mark in the shadow memory for each sampled block, so only those come back here. Each call
// is made while `local.inside` is Inside::shim, and comes before the block changes the thread's balance.
#pragma once

#include "shim/stacks/sites.h"

namespace libstat::samples {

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

// Takes the stack. False if the sample was lost, which is then counted here.
bool add(Work& work, const void* address, size_t requested_bytes, size_t slop_bytes, uint32_t weight);

// A sample that is out of the table, but whose site still counts it as live. Counting only carries it.
using Taken = SampledBlock;

// Comes before the real free or realloc, after which the address may be another thread's.
Taken take(Thread& thread, const void* address, size_t requested_bytes);
// The realloc failed.
void put_back(const void* address, const Taken& sample);
void count_free(Work& work, const Taken& sample);

}  // namespace libstat::samples
