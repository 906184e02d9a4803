// All that counting needs from sampling. A weight is the number of blocks that a sample stands for, and is 0
// for a block that is no sample.
//
// Counting keeps a mark in the shadow memory for each sampled block, so only those come back here. Each call
// is made while `local.inside` is Inside::shim, and comes before the block changes the thread's balance.
#pragma once

#include "shim/format/blocks.h"
#include "shim/heap/sampler.h"

namespace libstat::samples {

using sampler::Beat, sampler::choose_at_beat, sampler::choose_large, sampler::heap_has_grown;

// Takes the stack. False if the sample was lost, which is then counted here.
bool add(Work& work, const void* address, size_t requested_bytes, size_t slop_bytes, uint32_t weight);

// A sample that is out of the table, but whose site still counts it as live. Counting only carries it.
struct Taken {
  format::BlockSample sample;
  bool is_short_lived;
};

// Comes before the real free or realloc, after which the address may be another thread's.
Taken take(Thread& thread, const void* address, size_t requested_bytes);
// The realloc failed.
void put_back(const void* address, const Taken& taken);
void count_free(Work& work, const Taken& taken);

}  // namespace libstat::samples
