#include "shim/stacks/sites.h"

#include <algorithm>
#include <utility>

#include "shim/stacks/dense_blocks.h"

namespace libstat {
namespace {

FlatMap<format::SiteRecord*> sites;  // by frame id + 1

bool has_parents_tables;
uint16_t fork_depth;

void drop_tables(bool consistent) {
  has_parents_tables = false;
  fork_depth++;
  if (!consistent) sampled_blocks.clear(false);
  sites.clear(consistent);
  dense_blocks::clear(consistent);
  reset_frames_after_fork(consistent);
}

format::SiteRecord* site_of(uint32_t frame_id) {
  format::SiteRecord** site = sites.find_or_add(uint64_t{frame_id} + 1);
  if (site == nullptr) return nullptr;
  if (*site == nullptr && (*site = trace::add<format::SiteRecord>()) != nullptr) {
    (*site)->frame_id = frame_id;
    trace::commit(**site);
  }
  return *site;
}

// A sample x taken with probability 1/w adds w*x to the sum, and w*(w-1)*x*x to its variance.
[[gnu::noinline]] void add_variance(format::Estimate& estimate, int64_t amount, uint32_t weight) {
  const auto x = static_cast<double>(amount);
  estimate.variance = std::max(0.0, estimate.variance + x * __builtin_fabs(x) * weight * (weight - 1));
}

void add(format::Estimate& estimate, int64_t amount, uint32_t weight) {
  estimate.value += static_cast<uint64_t>(amount) * weight;
  if (weight == 1) return;
  const FloatScope own_arithmetic;
  add_variance(estimate, amount, weight);
  // Rounding must not leave an error on nothing.
  if (estimate.value == 0) estimate.variance = 0;
}

void add_live(format::SiteRecord& site, int64_t bytes, uint32_t weight) {
  const uint64_t epoch = load(trace::process->heap.peak_epoch);
  if (site.peak_epoch != epoch) {
    site.live_at_peak_bytes = site.live_bytes;
    store(site.peak_epoch, epoch);
    keep_order();
  }
  add(site.live_bytes, bytes, weight);
}

void add_call(format::SiteRecord& site, size_t requested_bytes, size_t slop_bytes, uint32_t weight) {
  site.sample_count++;
  add(site.allocation_count, 1, weight);
  add(site.allocated_bytes, static_cast<int64_t>(requested_bytes), weight);
  add(site.slop_bytes, static_cast<int64_t>(slop_bytes), weight);
}

uint32_t birth_mark(const Thread& thread) {
  const format::SizeCounters& sizes = thread.record->heap.sizes;
  uint64_t unsettled = 0;
  for (const int64_t word : sizes.pending)
    unsettled += static_cast<uint64_t>(word >> format::SizeCounters::kCallShift);
  return static_cast<uint32_t>(hash_with(0, address_of(&thread)) + thread.sampling.settled_count + unsettled);
}

bool is_dense(size_t requested_bytes) {
  return trace::identity.stack_mode == format::StackMode::all && requested_bytes <= dense_blocks::kMaxBytes;
}

}  // namespace

bool put_sampled_block(const void* block, const SampledBlock& sampled) {
  if (!is_dense(sampled.requested_bytes)) {
    SampledBlock* slot = sampled_blocks.find_or_add(address_of(block));
    if (slot != nullptr) *slot = sampled;
    return slot != nullptr;
  }
  uint32_t* cell = dense_blocks::find(address_of(block), true);
  if (cell == nullptr) return false;
  *cell = static_cast<uint32_t>(sampled.site->frame_id + 1);
  dense_blocks::live_bytes += sampled.requested_bytes;
  return true;
}

SampledBlock take_sampled_block(const Thread& thread, const void* block, size_t requested_bytes) {
  SampledBlock sampled{};
  if (!is_dense(requested_bytes)) {
    sampled_blocks.take(address_of(block), sampled);
    return sampled;
  }
  dense_blocks::live_bytes -= std::min<uint64_t>(requested_bytes, dense_blocks::live_bytes);
  uint32_t* cell = dense_blocks::find(address_of(block), false);
  format::SiteRecord** site = cell == nullptr || *cell == 0 ? nullptr : sites.find(std::exchange(*cell, 0));
  // The cell has no room for a birth, but the thread knows its latest blocks.
  const bool is_young =
      std::ranges::find(thread.sampling.latest_blocks, block) != std::end(thread.sampling.latest_blocks);
  return {requested_bytes, fork_depth, site == nullptr ? nullptr : *site, 1,
          birth_mark(thread) - (is_young ? 0 : UINT16_MAX)};
}

const format::SiteRecord* add_sampled_block(Thread& thread, const void* block, size_t requested_bytes,
                                            size_t slop_bytes, uint32_t weight) {
  format::SiteRecord* site = site_of(capture_stack());
  if (site == nullptr ||
      !put_sampled_block(block, {requested_bytes, fork_depth, site, weight, birth_mark(thread)}))
    return nullptr;
  thread.sampling
      .latest_blocks[thread.sampling.latest_block_count++ % std::size(thread.sampling.latest_blocks)] = block;
  add_call(*site, requested_bytes, slop_bytes, weight);
  add(site->live_count, 1, weight);
  add_live(*site, static_cast<int64_t>(requested_bytes), weight);
  return site;
}

const format::SiteRecord* add_brief_block(size_t requested_bytes, size_t slop_bytes, uint32_t weight) {
  format::SiteRecord* site = site_of(capture_stack());
  if (site == nullptr) return nullptr;
  add_call(*site, requested_bytes, slop_bytes, weight);
  add(site->short_lived_count, 1, weight);
  return site;
}

void count_sampled_free(const Thread& thread, const SampledBlock& block) {
  if (block.fork_depth != fork_depth) return;
  add_live(*block.site, -static_cast<int64_t>(block.requested_bytes), block.weight);
  add(block.site->live_count, -1, block.weight);
  if (birth_mark(thread) - block.birth <= format::kShortLifeAllocations)
    add(block.site->short_lived_count, 1, block.weight);
}

HoldingStacks::HoldingStacks(uint64_t patience_ns) : Holding(stacks_lock, patience_ns) {
  if (*this && has_parents_tables) drop_tables(true);
}

void reset_sites_after_fork() {
  // Most forks call exec before they need a table. If the lock is the caller's, a signal handler has forked
  // in the middle of our work, which the child is about to finish.
  has_parents_tables = true;
  if (!stacks_lock.is_held_by_caller() && stacks_lock.reset_and_tell_if_held()) drop_tables(false);
}

}  // namespace libstat
