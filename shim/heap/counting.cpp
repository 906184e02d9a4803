#include "shim/heap/counting.h"

#include "shim/heap/calibration.h"
#include "shim/heap/call_timer.h"
#include "shim/memory/mappings.h"
#include "shim/memory/shadow.h"
#include "shim/platform/own_allocations.h"
#include "shim/timeline/balance.h"
#include "shim/timeline/timeline.h"

namespace libstat {
namespace {

bool samples_everything() {
  return trace::identity.stack_mode == format::StackMode::all;
}

bool is_scanned_at_exit() {
  return (trace::identity.run_flags & format::kScanAtExit) != 0;
}

// The shim's own calls aside, only a signal handler reaches a hook in the middle of the shim's work.
bool has_interrupted_shim() {
  return local.inside == Inside::shim;
}

// A signal handler may have left calls to count, or left a flush by longjmp with the windows closed.
void catch_up(Thread& thread) {
  local.counters = &thread.record->heap;
  if (thread.batch.deferred.call_count == 0) return;
  const Work work(thread);
  flush_balance(thread, work.start_ns);
}

AddressRange own_mapping_of(const void* address) {
  return allocator.own_mapping == nullptr ? AddressRange{} : allocator.own_mapping(address);
}

void note_own_mapping(const void* address) {
  const AddressRange range = own_mapping_of(address);
  if (range.bytes == 0) return;
  const InsideScope inside(Inside::shim);
  mappings::assign(range.start, range.bytes, mappings::kAllocator);
}

void note_shared_mapping(const void* address) {
  if (allocator.shared_mapping == nullptr) return;
  const AddressRange range = allocator.shared_mapping(address);
  if (range.bytes != 0 && !mappings::is_allocators(address_of(address)))
    mappings::assign_arena(range.start, range.bytes);
}

void sample_block(Work& work, const void* address, uint32_t weight) {
  Block block;
  if (take_block(address, block) != Found::counted) return;
  block.is_sampled = samples::add(work, address, block.requested_bytes, block.slop_bytes, weight);
  put_block(address, block);
}

void count_sampled_free(Thread& thread, const RetiredBlock& block) {
  if (!block.is_sampled) return;
  std::optional<shadow::WindowsClosed> no_flush;
  if (has_interrupted_shim()) no_flush.emplace();
  Work work(thread, samples_everything());
  samples::count_free(work, block.sample);
}

// Either block may be empty.
HeapChange change_between(const Block& old, const Block& block) {
  if (old.is_large() || block.is_large()) {
    count_large_bytes(static_cast<int64_t>((block.is_large() ? block.requested_bytes : 0) -
                                           (old.is_large() ? old.requested_bytes : 0)));
  }
  return {.bytes = static_cast<int64_t>(block.requested_bytes - old.requested_bytes),
          .slop_bytes = static_cast<int64_t>(block.slop_bytes - old.slop_bytes),
          .large_call_count = old.is_large() || block.is_large() ? 1 : 0};
}

// A large call is flushed at once, so that the peak, the timeline and the sites all see it.
void count_large_call(Thread& thread, const HeapChange& change, const void* address, size_t bytes) {
  Work work(thread);
  if (bytes >= format::kLargeBytes) {
    thread.record->heap.sizes.add_large(bytes);
    note_shared_mapping(address);
    if (const uint32_t weight = samples::choose_large(work, bytes, change.bytes); weight != 0)
      sample_block(work, address, weight);
  }
  arch::add_at_once(thread.record->heap.balance.room, -change.bytes);
  flush_balance(thread, work.start_ns);
  if (change.bytes <= 0) return;
  samples::heap_has_grown(work);
  timeline::offer(work);
}

void count_growth(Thread& thread, void* address, int64_t bytes) {
  if (grow_balance(thread.record->heap, bytes)) flush_growth(address);
  if (thread.record->heap.balance.room > thread.batch.threshold_bytes) flush_shrinkage();
}

// The one way for a new block: it is stored, counted, perhaps sampled, and added to the balance.
void count_block(Thread& thread, void* address, size_t bytes, bool is_plain, const Block& old,
                 std::optional<Resize> resize) {
  Block block = measure_block(address, bytes, is_plain);
  if (!put_block(address, block)) {
    fetch_add(trace::process->lost.blocks, 1);
    block = {};
  }
  note_own_mapping(address);
  HeapChange change = change_between(old, block);
  change.large_call_count |= bytes >= format::kLargeBytes ? 1 : 0;
  change.free_count = change.resize_count = resize ? 1 : 0;
  change.copied_bytes = resize ? static_cast<int64_t>(resize->copied_bytes) : 0;
  if (has_interrupted_shim()) return defer_call(thread, change, bytes);

  format::HeapCounters& counters = thread.record->heap;
  catch_up(thread);
  add_all_but_bytes(counters, change);
  if (change.large_call_count != 0) count_large_call(thread, std::exchange(change, {}), address, bytes);
  if (bytes >= format::kLargeBytes) return;
  if (allocator.is_known) {
    const bool has_chunks = allocator.encoding == format::ShadowEncoding::chunks;
    shadow::aim(thread, has_chunks ? kChunkAllocations : kSizedAllocations, address);
  }
  if (tally_small(counters.sizes.pending[format::class_of(bytes)], bytes))
    count_beat(address, bytes, change.bytes);
  else
    count_growth(thread, address, change.bytes);
}

}  // namespace

void start_heap() {
  // Only the general path clears new blocks.
  if (is_scanned_at_exit()) open_gates = {};
  auto* record = trace::add<format::ShadowRecord>();
  if (record == nullptr) return;
  record->directory_address = shadow::directory_address();
  record->encoding = allocator.encoding;
  trace::commit(*record);
}

void* count_allocation(void* address, size_t bytes, bool is_plain) {
  if (address == nullptr || local.inside == Inside::allocator) return address;
  Thread* thread = OwnAllocations::is_active() ? nullptr : current_thread();
  if (thread != nullptr) {
    count_block(*thread, address, bytes, is_plain, {}, std::nullopt);
  } else if (trace::process != nullptr && (OwnAllocations::is_active() || has_interrupted_shim())) {
    put_own_block(address);
    // The thread is still being attached.
    if (!OwnAllocations::is_active()) fetch_add(trace::process->lost.blocks, 1);
  }
  return address;
}

void* count_beat(void* address, size_t bytes, int64_t growth_bytes) {
  Thread* thread = current_thread();
  if (thread == nullptr) return address;
  {
    Work work(*thread, samples_everything());
    const samples::Beat beat = samples::choose_at_beat(work, format::class_of(bytes));
    if (beat.weight != 0) sample_block(work, address, beat.weight);
    note_shared_mapping(address);
    plan_allocation_burst(*thread, beat.call_count, work.start_ns);
    if (is_flush_due(*thread, work.start_ns)) {
      flush_on_time(*thread, work.start_ns);
      calibrate_when_busy(*thread);
      timeline::offer(work);
    }
  }
  count_growth(*thread, address, growth_bytes);
  return address;
}

void* flush_growth(void* address) {
  Thread* thread = current_thread();
  if (thread == nullptr) return address;
  Work work(*thread);
  if (address != nullptr) note_shared_mapping(address);
  flush_overflow(*thread, work.start_ns);
  samples::heap_has_grown(work);
  timeline::offer(work);
  return address;
}

void flush_shrinkage() {
  Thread* thread = current_thread();
  if (thread == nullptr || has_interrupted_shim()) return;
  Work work(*thread);
  timeline::offer_before_release(work, 0);
  flush_overflow(*thread, work.start_ns);
}

void count_resize(Resize resize) {
  if (Thread* thread = current_thread(); thread != nullptr) resize.count(thread->record->heap);
}

RetiredBlock retire_block(Thread& thread, const void* address, size_t kept_bytes) {
  RetiredBlock block;
  block.found = take_block(address, block);
  if (block.found == Found::nothing && local.inside == Inside::program)
    fetch_add(trace::process->lost.unknown_frees, 1);
  if (block.found != Found::counted) return block;
  if (block.is_large() && kept_bytes < block.requested_bytes && !has_interrupted_shim()) {
    Work work(thread);
    timeline::offer_before_release(work, block.requested_bytes - kept_bytes);
  }
  const AddressRange mapping = own_mapping_of(address);
  if (mapping.bytes == 0 && !block.is_sampled) return block;
  const InsideScope inside(Inside::shim);
  if (mapping.bytes != 0) mappings::remove(mapping.start, mapping.bytes);
  if (block.is_sampled) block.sample = samples::take(thread, address, block.requested_bytes);
  return block;
}

void restore_block(const void* address, const RetiredBlock& block) {
  if (block.found == Found::own) put_own_block(address);
  Thread* thread = current_thread();
  if (block.found != Found::counted || thread == nullptr) return;
  // jemalloc's xallocx may grow a block part of the way.
  Block restored = measure_block(address, block.requested_bytes, false);
  restored.is_sampled = block.is_sampled;
  arch::add_at_once(thread->record->heap.slop_bytes,
                    static_cast<int64_t>(restored.slop_bytes - block.slop_bytes));
  put_block(address, restored);
  note_own_mapping(address);
  const InsideScope inside(Inside::shim);
  if (block.is_sampled) samples::put_back(address, block.sample);
}

bool count_free(const RetiredBlock& block, bool may_be_timed) {
  Thread* thread = block.found == Found::counted ? current_thread() : nullptr;
  if (thread == nullptr) return false;
  count_sampled_free(*thread, block);
  const bool uses_countdown = may_be_timed && !block.is_large() && !has_interrupted_shim();
  HeapChange change = change_between(block, {});
  change.free_count = uses_countdown ? 0 : 1;
  if (has_interrupted_shim()) {
    defer_call(*thread, change, std::nullopt);
    return false;
  }
  catch_up(*thread);
  add_all_but_bytes(thread->record->heap, change);
  if (block.is_large())
    count_large_call(*thread, change, nullptr, 0);
  else
    count_growth(*thread, nullptr, change.bytes);
  return uses_countdown && count_free_call(thread->record->heap);
}

void count_reallocation(const RetiredBlock& old, bool has_moved, void* address, size_t bytes) {
  if (old.found != Found::counted) {
    count_allocation(address, bytes, false);
  } else if (Thread* thread = current_thread(); thread != nullptr) {
    count_sampled_free(*thread, old);
    count_block(*thread, address, bytes, false, old, Resize(has_moved, old.requested_bytes, bytes));
  }
}

void count_unhooked_free(void* address) {
  if (Thread* thread = current_thread(); thread != nullptr && address != nullptr)
    count_free(retire_block(*thread, address, 0), false);
}

void clear_for_scan(void* address, size_t bytes, size_t initialised_bytes) {
  if (!is_scanned_at_exit() || address == nullptr) return;
  // Beyond that, clearing would make pages resident that the program may never touch.
  const size_t end = std::min(usable_bytes(address, bytes), format::kLargeBytes);
  if (end > initialised_bytes)
    std::memset(static_cast<char*>(address) + initialised_bytes, 0, end - initialised_bytes);
}

}  // namespace libstat
