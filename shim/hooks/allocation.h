// The three shapes of an allocator call. `real` makes the call itself, with the program's arguments.
#pragma once

#include "shim/heap/call_timer.h"
#include "shim/heap/counting.h"
#include "shim/memory/shadow.h"

namespace libstat {

// An allocator that we do not know may come back through the hooks, and its call must count only once.
template <class Real>
[[gnu::always_inline]] inline auto call_allocator(Real real) {
  if (allocator.kind != AllocatorKind::unknown) return real();
  const InsideScope inside(Inside::allocator);
  return real();
}

template <class Real>
[[gnu::noinline]] void* allocate_generally(size_t bytes, bool plain, Real real) {
  Thread* thread = current_thread();
  if (thread == nullptr || local.inside != Inside::program) {
    void* address = real();
    note_nested_allocation(address);
    return address;
  }
  CallTimer timer(*thread, bytes < format::kLargeBytes ? CallKind::allocation : CallKind::large);
  void* address = call_allocator([&] { return timer.time(real); });
  if (address == nullptr) return nullptr;
  if (allocator.ignore_leak != nullptr) excuse_loader_block(address, __builtin_return_address(0));
  count_allocation(*thread, address, bytes, plain);
  return address;
}

// `kPlain` is for malloc and calloc, whose block is of the class of its size.
template <bool kPlain, class Real>
[[gnu::always_inline]] inline void* allocate(size_t bytes, Real real) {
  if (bytes < gates.chunk_bytes) [[likely]]
    return count_chunk(real(), bytes);
  if (kPlain && bytes < gates.learned_bytes) [[likely]]
    return count_learned(real(), bytes);
  if (bytes < gates.measured_bytes) return count_measured(real(), bytes);
  return allocate_generally(bytes, kPlain, real);
}

template <class Real>
void time_release(CallTimer& timer, void* address, Real real) {
  call_allocator([&] {
    return timer.time([&] {
      real(address);
      return 0;
    });
  });
}

template <class Real>
[[gnu::noinline]] void release_timed(void* address, Real real) {
  plan_free_burst(*local.thread);
  CallTimer timer(*local.thread, CallKind::free);
  time_release(timer, address, real);
}

template <class Real>
[[gnu::always_inline]] inline void release_retired(format::HeapCounters& counters, void* address, Real real) {
  if (count_free_call(counters)) [[unlikely]]
    return release_timed(address, real);
  real(address);
}

template <class Real>
[[gnu::noinline]] void release_generally(Thread& thread, void* address, Real real) {
  RetiredBlock block = retire_block(address);
  format::HeapCounters& counters = thread.record->heap;
  CallTimer timer(thread, block.is_large() ? CallKind::large : CallKind::untimed);
  if (block.found == Found::counted) {
    before_release(thread, address, block, 0);
    count_free(thread, block);
    if (block.is_large())
      count_free_without_countdown(counters, true);
    else if (count_free_call(counters))
      return release_timed(address, real);
  }
  time_release(timer, address, real);
}

// For a thread that is attached.
inline bool aim_for_free(const void* address) {
  if (allocator.kind == AllocatorKind::chunks)
    return shadow::aim(kChunkFrees, chunk::cell_of(address), false);
  return allocator.kind == AllocatorKind::size_classes &&
         shadow::aim(kSizedFrees, size_class::cell_of(address), false);
}

template <class Real>
[[gnu::noinline]] void release_beyond_window(void* address, Real real) {
  Thread* thread = current_thread();
  if (thread == nullptr || address == nullptr) return real(address);
  time_header_read(*thread, address);
  Block block;
  if (aim_for_free(address) && (retire_chunk(address, block) || retire_sized(address, block))) {
    return release_retired(*local.counters, address, real);
  }
  release_generally(*thread, address, real);
}

template <class Real>
[[gnu::always_inline]] inline void release_sized(void* address, Real real) {
  format::HeapCounters* counters = local.counters;
  if (Block block; retire_sized(address, block)) [[likely]]
    return release_retired(*counters, address, real);
  // Common, and it does nothing in the allocators that we know.
  if (address == nullptr && allocator.kind != AllocatorKind::unknown) return;
  release_beyond_window(address, real);
}

template <class Real>
[[gnu::always_inline]] inline void release(void* address, Real real) {
  format::HeapCounters* counters = local.counters;
  if (Block block; retire_chunk(address, block)) [[likely]]
    return release_retired(*counters, address, real);
  release_sized(address, real);
}

// `frees_on_null`: a null result means that the old block is gone, and not that the call failed.
template <class Real>
[[gnu::noinline]] void* resize_generally(void* old_address, size_t bytes, bool frees_on_null, Real real) {
  if (old_address == nullptr) return allocate_generally(bytes, false, real);
  Thread* thread = current_thread();
  if (thread == nullptr || local.inside == Inside::allocator) return real();
  RetiredBlock old = retire_block(old_address);
  const bool is_large = old.is_large() || bytes >= format::kLargeBytes;
  CallTimer timer(*thread, is_large ? CallKind::large : CallKind::allocation);
  before_release(*thread, old_address, old, bytes);
  void* address = call_allocator([&] { return timer.time(real); });
  if (address != nullptr && old.found != Found::counted && local.inside == Inside::shim) {
    note_nested_allocation(address);
  } else if (address != nullptr) {
    count_reallocation(*thread, old, address != old_address, address, bytes);
  } else if (!frees_on_null) {
    restore_block(old_address, old);
  } else if (old.found == Found::counted) {
    count_free(*thread, old);
    count_free_without_countdown(thread->record->heap, old.is_large());
  }
  return address;
}

}  // namespace libstat
