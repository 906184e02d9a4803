#include "shim/heap/large_run.h"

#include "shim/heap/chunk_mappings.h"
#include "shim/timeline/balance.h"

namespace libstat {
namespace {

// Null if it is outside the window.
[[gnu::always_inline]] inline LargeEntry* entry_in_window(const void* address) {
  int8_t* cell = nullptr;
  return find_cell<kLargeEntries>(LargeEntry::index_of(address), cell) ? reinterpret_cast<LargeEntry*>(cell)
                                                                       : nullptr;
}

[[gnu::always_inline]] inline LargeEntry* entry_of(const void* address) {
  LargeEntry* entry = entry_in_window(address);
  return entry != nullptr && entry->address == address ? entry : nullptr;
}

// glibc leaves a block's own mapping alone only while the block grows into the rest of its last page.
bool keeps_mapping(const Block& block, size_t bytes) {
  return block.slop_bytes < page_bytes() && bytes >= block.requested_bytes &&
         bytes + chunk::kHeaderBytes <= block.requested_bytes + block.slop_bytes;
}

// For a call whose result turns out not to suit the run.
[[gnu::noinline]] void* count_generally(const void* old_address, const Block& old, void* address,
                                        size_t bytes) {
  Thread* thread = current_thread();
  RetiredBlock retired{old, old_address == nullptr ? Found::nothing : Found::counted};
  if (thread == nullptr) return address;
  take_sample(*thread, old_address, retired);
  if (thread->timing.untimed_large_calls > 0) thread->timing.untimed_large_calls--;
  if (address == nullptr)
    restore_block(old_address, retired);
  else
    count_reallocation(*thread, retired, address != old_address, address, bytes, {.wants_clock = false});
  return address;
}

[[gnu::cold]] void* sample_and_grow(void* address, Block block, int64_t growth_bytes, uint32_t weight) {
  Work work(*local.thread);
  sample_large(work, address, block, weight);
  // That may have published the balance and moved its limits, so the growth need no longer fit.
  if (growth_bytes > 0) grow_balance(*local.counters, address, growth_bytes);
  flush_balance(work.thread, work.start_ns, std::max<int64_t>(-growth_bytes, 0));
  return address;
}

[[gnu::always_inline]] inline void* count_in_run(LargeEntry& entry, void* address, const Block& block,
                                                 const Block& old) {
  Thread& thread = *local.thread;
  format::HeapCounters& counters = *local.counters;
  const auto growth_bytes = static_cast<int64_t>(block.requested_bytes - old.requested_bytes);
  entry = {address, block};
  thread.timing.untimed_large_calls--;
  counters.slop_bytes += static_cast<int64_t>(block.slop_bytes - old.slop_bytes);
  count_large_bytes(growth_bytes);
  sampler::tally_large(thread, block.requested_bytes);
  counters.large_call_count++;
  if (const uint32_t weight = sampler::draw(thread, block.requested_bytes); weight != 0) [[unlikely]]
    return sample_and_grow(address, entry.block, growth_bytes, weight);
  thread.batch.run_bytes += growth_bytes;
  return grow_balance(counters, address, growth_bytes);
}

[[gnu::always_inline]] inline Block measure(const void* address, size_t bytes, const Block& old) {
  return {bytes, usable_bytes(address, bytes) - bytes, old.sampled, old.is_followed};
}

}  // namespace

void* count_allocation_in_run(void* address, size_t bytes) {
  LargeEntry* entry = entry_in_window(address);
  if (entry != nullptr && address != nullptr && !is_mapped_chunk(address) &&
      !is_in_new_arena(*local.thread, address)) [[likely]] {
    int8_t* cell = nullptr;
    if (find_cell<kChunkFrees>(chunk::cell_of(address), cell) ||
        find_cell<kSizedFrees>(size_class::cell_of(address), cell))
      *cell = 0;
    else
      clear_small_cell(address);
    return count_in_run(*entry, address, measure(address, bytes, {}), {});
  }
  return count_generally(nullptr, {}, address, bytes);
}

bool count_free_in_run(const void* address) {
  LargeEntry* entry = entry_of(address);
  if (entry == nullptr || entry->block.sampled || is_mapped_chunk(address) || !is_same_tick()) return false;
  format::HeapCounters& counters = *local.counters;
  const auto bytes = static_cast<int64_t>(entry->block.requested_bytes);
  if (!shrink_balance(counters, *local.thread, bytes, static_cast<int64_t>(entry->block.slop_bytes)))
    return false;
  entry->address = nullptr;
  local.thread->timing.untimed_large_calls--;
  count_free_without_countdown(counters, true);
  count_large_bytes(-bytes);
  local.thread->batch.run_bytes -= bytes;
  return true;
}

bool retire_for_resize_in_run(const void* address, size_t bytes, Block& old) {
  LargeEntry* entry = entry_of(address);
  if (entry == nullptr || !fits_allowance(bytes, entry->block.requested_bytes) || !is_same_tick())
    return false;
  old = entry->block;
  // Its sample stays under its address, so it must have no reason to move.
  if (old.sampled && (!old.keeps_sample(bytes) || bytes > old.requested_bytes + old.slop_bytes)) return false;
  if (is_mapped_chunk(address) && !keeps_mapping(old, bytes)) return false;
  entry->address = nullptr;
  return true;
}

void* count_resize_in_run(void* old_address, const Block& old, void* address, size_t bytes) {
  LargeEntry* entry = entry_in_window(address);
  if (entry == nullptr || address != old_address) [[unlikely]]
    return count_generally(old_address, old, address, bytes);
  count_resize(*local.counters, false, old.requested_bytes, bytes);
  return count_in_run(*entry, address, measure(address, bytes, old), old);
}

}  // namespace libstat
