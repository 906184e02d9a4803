#include "shim/heap/counting.h"

#include <optional>
#include <tuple>
#include <utility>

#include "shim/heap/calibration.h"
#include "shim/heap/call_timer.h"
#include "shim/heap/chunk_mappings.h"
#include "shim/heap/gap.h"
#include "shim/heap/sampler.h"
#include "shim/memory/mappings.h"
#include "shim/memory/shadow.h"
#include "shim/timeline/balance.h"
#include "shim/timeline/timeline.h"

namespace libstat {
namespace {

bool samples_everything() {
  return trace::identity.stack_mode == format::StackMode::all;
}

// A site keeps its bytes at a peak only if that peak is published before they change.
void flush_for_sites(Thread& thread, uint64_t now_ns) {
  if (has_unflushed_high(thread) || load(trace::process->running_thread_count) > 1)
    flush_balance(thread, now_ns);
}

// What a realloc's old block means for the sampling of its new one.
enum class Lineage { none, new_sample, kept_sample };

void mark_sampled(const void* address, Block& block, uint32_t weight) {
  take_block(address, block);
  block.sampled = weight != 0;
  block.is_followed = weight == 1 && block.requested_bytes >= format::kLargeBytes && gap::is_steered();
  put_block(address, block);
}

// `site` is null if the sample was lost.
void account_for_sample(const Work& work, const Block& block, uint32_t weight,
                        const format::SiteRecord* site) {
  if (site == nullptr) trace::count_lost_record();
  gap::paid_for_stack(work, block.requested_bytes, weight, site == nullptr ? 0 : site->sample_count);
}

// True if the balance now has to be published.
bool add_to_balance(Thread& thread, int64_t growth_bytes) {
  format::HeapCounters& counters = thread.record->heap;
  const int64_t room = counters.balance.room - growth_bytes;
  const int64_t limit = counters.balance.limit - std::min<int64_t>(room, 0);
  counters.balance.set(limit, std::max<int64_t>(room, 0));
  if (room < 0) counters.slop_at_limit_bytes = counters.slop_bytes;
  return limit > thread.batch.flush_above_bytes;
}

void flush_growth(Work& work) {
  flush_overflow(work.thread, work.start_ns, 0);
  sampler::heap_has_grown(work.thread, work.start_ns);
  timeline::offer(work);
}

void subtract_from_balance(Thread& thread, int64_t bytes, bool is_large, Call call) {
  format::Gauge& balance = thread.record->heap.balance;
  if (!is_large && balance.room + bytes <= thread.batch.threshold_bytes) {
    arch::add_at_once(balance.room, bytes);
  } else if (!call.wants_clock) {
    const InsideScope inside(Inside::shim);
    flush_unclocked(thread, bytes);
  } else if (Work work(thread); is_large) {
    flush_balance(thread, work.start_ns, bytes);
  } else {
    timeline::offer_before_release(work, 0);
    flush_overflow(thread, work.start_ns, bytes);
  }
}

void count_large_block(Thread& thread, void* address, const Block& block, int64_t growth_bytes, Call call,
                       Lineage lineage) {
  thread.record->heap.slop_bytes += static_cast<int64_t>(block.slop_bytes);
  const InsideScope inside(Inside::allocator);
  std::optional<Work> work;
  if (call.wants_clock) work.emplace(thread);
  sampler::tally_large(thread, block.requested_bytes);
  const uint32_t weight =
      lineage == Lineage::new_sample
          ? 1
          : sampler::draw_large(thread, block.requested_bytes, growth_bytes, work ? work->start_ns : 0);
  note_arena(thread, address);
  if (weight != 0) sample_large(work ? *work : work.emplace(thread), address, block, weight);
  // Or a signal handler could publish in the middle of this.
  const InsideScope publishing(Inside::shim);
  add_to_balance(thread, growth_bytes);
  if (thread.timing.has_rapid_large_calls) shadow::aim(kLargeEntries, LargeEntry::index_of(address), false);
  if (!work) return flush_unclocked(thread, 0);
  flush_balance(thread, work->start_ns);
  sampler::heap_has_grown(thread, work->start_ns);
  timeline::offer(*work);
}

void count_block(Thread& thread, void* address, size_t bytes, int64_t growth_bytes, int64_t old_large_bytes,
                 Call call, Lineage lineage = Lineage::none) {
  Block block{bytes};
  block.sampled = block.is_followed = lineage == Lineage::kept_sample;
  const bool is_large = bytes >= format::kLargeBytes;
  if (!put_block(address, block, call.plain)) {
    fetch_add(trace::process->lost.blocks, 1);
    growth_bytes -= static_cast<int64_t>(bytes);
  } else if (is_large || old_large_bytes != 0) {
    count_large_bytes((is_large ? static_cast<int64_t>(bytes) : 0) - old_large_bytes);
  }
  if (is_mapped_chunk(address)) note_mapped_chunk(address);
  if (growth_bytes < 0)
    subtract_from_balance(thread, -std::exchange(growth_bytes, 0), old_large_bytes != 0, call);
  if (is_large) {
    count_large_block(thread, address, block, growth_bytes, call, lineage);
  } else {
    count_small(thread.record->heap, address, bytes, growth_bytes, static_cast<int64_t>(block.slop_bytes));
  }
  if (is_large || old_large_bytes != 0) thread.record->heap.large_call_count++;
}

void uncount_sample(Thread& thread, const RetiredBlock& block) {
  if (block.sample.site == nullptr) return;
  const Work work(thread, samples_everything());
  flush_for_sites(thread, work.start_ns);
  if (const HoldingStacks holding; holding) count_sampled_free(thread, block.sample);
}

}  // namespace

void sample_block(Work& work, const void* address, uint32_t weight) {
  flush_for_sites(work.thread, work.start_ns);
  const format::SiteRecord* site = nullptr;
  Block block;
  if (const HoldingStacks holding; holding && is_tracked(address)) {
    mark_sampled(address, block, weight);
    site = add_sampled_block(work.thread, address, block.requested_bytes, block.slop_bytes, weight);
    if (site == nullptr) mark_sampled(address, block, 0);
  }
  account_for_sample(work, block, weight, site);
}

void sample_large(Work& work, const void* address, const Block& block, uint32_t weight) {
  if (!block.sampled) return sample_block(work, address, weight);
  const format::SiteRecord* site = nullptr;
  if (const HoldingStacks holding; holding)
    site = add_brief_block(block.requested_bytes, block.slop_bytes, weight);
  account_for_sample(work, block, weight, site);
}

void* count_beyond_window(void* address, size_t bytes, bool plain) {
  Thread* thread = address == nullptr ? nullptr : current_thread();
  if (thread == nullptr) return address;
  if (allocator.kind == AllocatorKind::size_classes) {
    const SizedWord word = measure_word(address, bytes, plain);
    if (word && shadow::aim(kSizedAllocations, size_class::cell_of(address), true))
      return count_sized<false>(address, bytes, word);
  } else if (!is_mapped_chunk(address) && shadow::aim(kChunkAllocations, chunk::cell_of(address), true)) {
    return count_chunk(address, bytes);
  }
  count_allocation(*thread, address, bytes, {});
  return address;
}

void* count_beat(void* address, size_t bytes, int64_t growth_bytes) {
  Thread& thread = *local.thread;
  Work work(thread, samples_everything());
  const sampler::Beat beat = sampler::next_beat(thread, std::bit_width(bytes), work.start_ns);
  // The hot path has counted the slop already, but the block is not yet in the balance.
  if (beat.weight != 0) sample_block(work, address, beat.weight);
  note_arena(thread, address);
  plan_allocation_burst(thread, beat.call_count, work.start_ns);
  if (thread.record->heap.balance.room - growth_bytes > thread.batch.threshold_bytes) {
    flush_balance(thread, work.start_ns, -growth_bytes);
  } else if (add_to_balance(thread, growth_bytes)) {
    flush_growth(work);
  } else if (work.start_ns > thread.batch.flushed_ns + kMillisecond) {
    flush_on_time(thread, work.start_ns);
    calibrate_when_busy(thread);
    timeline::offer(work);
  }
  return address;
}

void* flush_growth(void* address) {
  Work work(*local.thread);
  flush_growth(work);
  return address;
}

void count_allocation(Thread& thread, void* address, size_t bytes, Call call) {
  count_block(thread, address, bytes, static_cast<int64_t>(bytes), 0, call);
}

RetiredBlock retire_block(const void* address) {
  RetiredBlock block;
  block.found = take_block(address, block);
  if (block.found == Found::nothing && local.inside == Inside::program)
    fetch_add(trace::process->lost.unknown_frees, 1);
  return block;
}

void before_release(Thread& thread, const void* address, RetiredBlock& block, size_t kept_bytes, Call call) {
  if (block.found != Found::counted) return;
  if (block.is_large() && kept_bytes < block.requested_bytes && call.wants_clock) {
    Work work(thread);
    timeline::offer_before_release(work, block.requested_bytes - kept_bytes);
  }
  if (is_mapped_chunk(address)) {
    const InsideScope inside(Inside::shim);
    std::apply(mappings::remove, mapping_of_chunk(address));
  }
  take_sample(thread, address, block);
}

void take_sample(const Thread& thread, const void* address, RetiredBlock& block) {
  if (!block.sampled) return;
  const InsideScope inside(Inside::shim);
  if (const HoldingStacks holding; holding)
    block.sample = take_sampled_block(thread, address, block.requested_bytes);
}

void restore_block(const void* address, const RetiredBlock& block) {
  if (block.found == Found::own) put_own_block(address);
  if (block.found != Found::counted) return;
  const InsideScope inside(Inside::shim);
  Block restored = block;
  put_block(address, restored);
  // jemalloc's xallocx may grow a block part of the way.
  local.counters->slop_bytes += static_cast<int64_t>(restored.slop_bytes - block.slop_bytes);
  if (is_mapped_chunk(address)) note_mapped_chunk(address);
  if (const HoldingStacks holding; holding && block.sample.site != nullptr)
    put_sampled_block(address, block.sample);
}

void count_free(Thread& thread, const RetiredBlock& block, Call call) {
  uncount_sample(thread, block);
  format::HeapCounters& counters = thread.record->heap;
  counters.slop_bytes -= static_cast<int64_t>(block.slop_bytes);
  subtract_from_balance(thread, static_cast<int64_t>(block.requested_bytes), block.is_large(), call);
  if (block.is_large()) count_large_bytes(-static_cast<int64_t>(block.requested_bytes));
}

void count_reallocation(Thread& thread, const RetiredBlock& old, bool moved, void* address, size_t bytes,
                        Call call) {
  if (old.found != Found::counted) return count_allocation(thread, address, bytes, call);
  Lineage lineage = old.is_followed && bytes >= old.requested_bytes ? Lineage::new_sample : Lineage::none;
  if (thread.timing.has_rapid_large_calls && old.keeps_sample(bytes) && old.sample.site != nullptr) {
    const InsideScope inside(Inside::shim);
    if (const HoldingStacks holding; holding && put_sampled_block(address, old.sample))
      lineage = Lineage::kept_sample;
  }
  if (lineage != Lineage::kept_sample) uncount_sample(thread, old);
  format::HeapCounters& counters = thread.record->heap;
  const auto old_bytes = static_cast<int64_t>(old.requested_bytes);
  counters.slop_bytes -= static_cast<int64_t>(old.slop_bytes);
  count_block(thread, address, bytes, static_cast<int64_t>(bytes) - old_bytes, old.is_large() ? old_bytes : 0,
              call, lineage);
  count_resize(counters, moved, old.requested_bytes, bytes);
}

void note_nested_allocation(const void* address) {
  if (address != nullptr && local.inside == Inside::shim && trace::process != nullptr) put_own_block(address);
}

}  // namespace libstat
