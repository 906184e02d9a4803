#include "shim/heap/samples.h"

#include <algorithm>

#include "shim/platform/pages.h"
#include "shim/stacks/blocks.h"
#include "shim/stacks/sites.h"
#include "shim/timeline/balance.h"

namespace libstat::samples {
namespace {

// The thread's count of allocations, from a start of its own.
uint32_t birth_mark(const Thread& thread) {
  uint64_t unsettled = 0;
  for (const int64_t word : thread.record->heap.sizes.pending)
    unsettled += static_cast<uint64_t>(word >> format::SizeCounters::kCallShift);
  return static_cast<uint32_t>(thread.sampling.settled_count + unsettled);
}

// With every allocation a sample, the thread's latest blocks stand in for the birth marks that dense ones
// lack.
void remember_latest(SamplerState& own, const void* address) {
  own.newest_block = own.newest_block + 1 < std::size(own.latest_blocks) ? own.newest_block + 1 : 0;
  own.latest_blocks[own.newest_block] = address;
}

}  // namespace

bool add(Work& work, const void* address, size_t requested_bytes, size_t slop_bytes, uint32_t weight) {
  Thread& thread = work.thread;
  // A site keeps its bytes at a peak only if that is flushed before they change. A balance that is still at
  // its high is about to pass it.
  if (has_unflushed_high(thread) && thread.record->heap.balance.room > 0)
    flush_balance(thread, work.start_ns);
  const bool samples_all = trace::identity.stack_mode == format::StackMode::all;
  const format::BlockSample sample{requested_bytes, work.start_ns,      sites::of_caller(thread),
                                   weight,          thread.record->tid, samples_all ? 0 : birth_mark(thread)};
  const bool is_kept = sample.site_id != 0 && sampled_blocks::put(address_of(address), sample);
  if (is_kept) {
    sites::count_allocation(sample, slop_bytes);
  } else if (sample.site_id != 0) {
    trace::count_lost_record();
  }
  if (samples_all) {
    remember_latest(thread.sampling, address);
  } else {
    sampler::charge(work, requested_bytes, weight);
  }
  return is_kept;
}

Taken take(Thread& thread, const void* address, size_t requested_bytes) {
  const format::BlockSample sample = sampled_blocks::take(address_of(address), requested_bytes);
  const auto& latest = thread.sampling.latest_blocks;
  const bool is_short_lived =
      trace::identity.stack_mode == format::StackMode::all
          ? std::find(std::begin(latest), std::end(latest), address) != std::end(latest)
          : sample.tid == thread.record->tid &&
                birth_mark(thread) - sample.birth_mark <= format::kShortLifeAllocations;
  return {sample, is_short_lived};
}

void put_back(const void* address, const Taken& taken) {
  if (taken.sample.site_id != 0 && !sampled_blocks::put(address_of(address), taken.sample))
    trace::count_lost_record();
}

void count_free(Work& work, const Taken& taken) {
  if (taken.sample.site_id == 0) return;
  if (has_unflushed_high(work.thread)) flush_balance(work.thread, work.start_ns);
  sites::count_free(taken.sample, taken.is_short_lived, work.start_ns);
}

}  // namespace libstat::samples
