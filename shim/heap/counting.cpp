#include "shim/heap/counting.h"

#include <tuple>
#include <utility>

#include "shim/heap/calibration.h"
#include "shim/heap/call_timer.h"
#include "shim/heap/chunk_mappings.h"
#include "shim/memory/mappings.h"
#include "shim/memory/shadow.h"
#include "shim/timeline/balance.h"
#include "shim/timeline/timeline.h"

namespace libstat {
namespace {

bool samples_everything() {
  return trace::identity.stack_mode == format::StackMode::all;
}

void sample_block(Work& work, const void* address, uint32_t weight) {
  Block block;
  if (take_block(address, block) != Found::counted) return;
  block.sampled = samples::add(work, address, block.requested_bytes, block.slop_bytes, weight);
  put_block(address, block);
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
  samples::heap_has_grown(work);
  timeline::offer(work);
}

void subtract_from_balance(Thread& thread, int64_t bytes, bool is_large) {
  format::Gauge& balance = thread.record->heap.balance;
  if (!is_large && balance.room + bytes <= thread.batch.threshold_bytes) {
    arch::add_at_once(balance.room, bytes);
  } else if (Work work(thread); is_large) {
    flush_balance(thread, work.start_ns, bytes);
  } else {
    timeline::offer_before_release(work, 0);
    flush_overflow(thread, work.start_ns, bytes);
  }
}

void count_large_block(Thread& thread, void* address, const Block& block, int64_t growth_bytes) {
  Work work(thread);
  thread.record->heap.slop_bytes += static_cast<int64_t>(block.slop_bytes);
  thread.record->heap.sizes.add_large(block.requested_bytes);
  const uint32_t weight = samples::choose_large(work, block.requested_bytes, growth_bytes);
  note_arena(thread, address);
  if (weight != 0) sample_block(work, address, weight);
  add_to_balance(thread, growth_bytes);
  flush_balance(thread, work.start_ns);
  samples::heap_has_grown(work);
  timeline::offer(work);
}

void count_block(Thread& thread, void* address, size_t bytes, int64_t growth_bytes, int64_t old_large_bytes,
                 bool plain) {
  Block block{bytes};
  const bool is_large = bytes >= format::kLargeBytes;
  if (!put_block(address, block, plain)) {
    fetch_add(trace::process->lost.blocks, 1);
    growth_bytes -= static_cast<int64_t>(bytes);
  } else if (is_large || old_large_bytes != 0) {
    count_large_bytes((is_large ? static_cast<int64_t>(bytes) : 0) - old_large_bytes);
  }
  if (is_mapped_chunk(address)) note_mapped_chunk(address);
  if (growth_bytes < 0) subtract_from_balance(thread, -std::exchange(growth_bytes, 0), old_large_bytes != 0);
  if (is_large) {
    count_large_block(thread, address, block, growth_bytes);
  } else {
    count_small(thread.record->heap, address, bytes, growth_bytes, static_cast<int64_t>(block.slop_bytes));
  }
  if (is_large || old_large_bytes != 0) thread.record->heap.large_call_count++;
}

void uncount_sample(Thread& thread, const RetiredBlock& block) {
  if (!block.sampled) return;
  Work work(thread, samples_everything());
  samples::count_free(work, block.sample);
}

}  // namespace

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
  count_allocation(*thread, address, bytes, false);
  return address;
}

void* count_beat(void* address, size_t bytes, int64_t growth_bytes) {
  Thread& thread = *local.thread;
  Work work(thread, samples_everything());
  const samples::Beat beat = samples::choose_at_beat(work, std::bit_width(bytes));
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

void count_allocation(Thread& thread, void* address, size_t bytes, bool plain) {
  count_block(thread, address, bytes, static_cast<int64_t>(bytes), 0, plain);
}

RetiredBlock retire_block(const void* address) {
  RetiredBlock block;
  block.found = take_block(address, block);
  if (block.found == Found::nothing && local.inside == Inside::program)
    fetch_add(trace::process->lost.unknown_frees, 1);
  return block;
}

void before_release(Thread& thread, const void* address, RetiredBlock& block, size_t kept_bytes) {
  if (block.found != Found::counted) return;
  if (block.is_large() && kept_bytes < block.requested_bytes) {
    Work work(thread);
    timeline::offer_before_release(work, block.requested_bytes - kept_bytes);
  }
  if (is_mapped_chunk(address)) {
    const InsideScope inside(Inside::shim);
    std::apply(mappings::remove, mapping_of_chunk(address));
  }
  if (!block.sampled) return;
  const InsideScope inside(Inside::shim);
  block.sample = samples::take(thread, address, block.requested_bytes);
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
  if (block.sampled) samples::put_back(address, block.sample);
}

void count_free(Thread& thread, const RetiredBlock& block) {
  uncount_sample(thread, block);
  format::HeapCounters& counters = thread.record->heap;
  counters.slop_bytes -= static_cast<int64_t>(block.slop_bytes);
  subtract_from_balance(thread, static_cast<int64_t>(block.requested_bytes), block.is_large());
  if (block.is_large()) count_large_bytes(-static_cast<int64_t>(block.requested_bytes));
}

void count_reallocation(Thread& thread, const RetiredBlock& old, bool moved, void* address, size_t bytes) {
  if (old.found != Found::counted) return count_allocation(thread, address, bytes, false);
  uncount_sample(thread, old);
  format::HeapCounters& counters = thread.record->heap;
  const auto old_bytes = static_cast<int64_t>(old.requested_bytes);
  counters.slop_bytes -= static_cast<int64_t>(old.slop_bytes);
  count_block(thread, address, bytes, static_cast<int64_t>(bytes) - old_bytes, old.is_large() ? old_bytes : 0,
              false);
  count_resize(counters, moved, old.requested_bytes, bytes);
}

void note_nested_allocation(const void* address) {
  if (address != nullptr && local.inside == Inside::shim && trace::process != nullptr) put_own_block(address);
}

}  // namespace libstat
