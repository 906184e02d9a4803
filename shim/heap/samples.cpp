#include "shim/heap/samples.h"

#include "shim/heap/sampler.h"
#include "shim/timeline/balance.h"

namespace libstat::samples {
namespace {

// A site keeps its bytes at a peak only if that peak is flushed before they change.
void flush_for_sites(Work& work) {
  if (has_unflushed_high(work.thread) || load(trace::process->running_thread_count) > 1)
    flush_balance(work.thread, work.start_ns);
}

}  // namespace

Beat choose_at_beat(Work& work, size_t size_class) {
  const sampler::Beat beat = sampler::next_beat(work.thread, size_class, work.start_ns);
  return {beat.call_count, beat.weight};
}

uint32_t choose_large(Work& work, size_t bytes, int64_t growth_bytes) {
  work.thread.sampling.settled_count++;
  return sampler::draw_large(work.thread, bytes, growth_bytes, work.start_ns);
}

void heap_has_grown(Work& work) {
  sampler::heap_has_grown(work.thread, work.start_ns);
}

bool add(Work& work, const void* address, size_t requested_bytes, size_t slop_bytes, uint32_t weight) {
  flush_for_sites(work);
  const format::SiteRecord* site = nullptr;
  if (const HoldingStacks holding; holding)
    site = add_sampled_block(work.thread, address, requested_bytes, slop_bytes, weight);
  if (site == nullptr) trace::count_lost_record();
  gap::paid_for_stack(work, requested_bytes, weight, site == nullptr ? 0 : site->sample_count);
  return site != nullptr;
}

Taken take(Thread& thread, const void* address, size_t requested_bytes) {
  const HoldingStacks holding;
  return holding ? take_sampled_block(thread, address, requested_bytes) : Taken{};
}

void put_back(const void* address, const Taken& sample) {
  if (const HoldingStacks holding; holding && sample.site != nullptr) put_sampled_block(address, sample);
}

void count_free(Work& work, const Taken& sample) {
  if (sample.site == nullptr) return;
  flush_for_sites(work);
  if (const HoldingStacks holding; holding) count_sampled_free(work.thread, sample);
}

}  // namespace libstat::samples
