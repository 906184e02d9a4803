// The three shapes of an allocator call. `real` makes the call itself, with the program's arguments.
#pragma once

#include "shim/heap/call_timer.h"
#include "shim/heap/counting.h"
#include "shim/memory/side_table.h"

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
  if (address != nullptr) count_allocation(*thread, address, bytes, {plain, timer.wants_clock()});
  return address;
}

// malloc and calloc, whose block is of the class of its size.
template <class Real>
[[gnu::noinline]] void* allocate_plainly(size_t bytes, Real real) {
  if (bytes >= local.gates.sized_bytes || size_class::usable_bytes(bytes) == 0) [[unlikely]] {
    return allocate_generally(bytes, true, real);
  }
  return count_sized(real(), bytes, static_cast<int64_t>(bytes));
}

template <bool kPlain, class Real>
[[gnu::always_inline]] inline void* allocate(size_t bytes, Real real) {
  if (bytes >= local.gates.chunk_bytes) [[unlikely]] {
    return kPlain ? allocate_plainly(bytes, real) : allocate_generally(bytes, false, real);
  }
  return count_chunk(real(), bytes, static_cast<int64_t>(bytes));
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
[[gnu::always_inline]] inline bool try_release(const Thread& thread, void* address, const CompactBlock& block,
                                               Real real) {
  format::HeapCounters& counters = thread.record->heap;
  if (!release_compact(thread, counters, block)) [[unlikely]]
    return false;
  if (count_free_call(counters)) [[unlikely]] {
    release_timed(address, real);
  } else {
    real(address);
  }
  return true;
}

template <class Real>
[[gnu::noinline]] void release_generally(Thread& thread, void* address, Real real) {
  RetiredBlock block = retire_block(address);
  format::HeapCounters& counters = thread.record->heap;
  CallTimer timer(thread, block.is_large() ? CallKind::large : CallKind::untimed);
  if (block.found == Found::counted) {
    before_release(thread, address, block, 0, {.wants_clock = timer.wants_clock()});
    count_free(thread, block, {.wants_clock = timer.wants_clock()});
    if (!block.is_large() && count_free_call(counters)) return release_timed(address, real);
    if (block.is_large()) count_free_without_countdown(counters, true);
  }
  time_release(timer, address, real);
}

template <class Real>
[[gnu::noinline]] void release_beyond_window(void* address, Real real) {
  Thread* thread = current_thread();
  if (thread == nullptr || address == nullptr) return real(address);
  CompactBlock block;
  const bool found =
      allocator.kind == AllocatorKind::chunks
          ? side_table::aim(thread->chunk_frees, address_of(address) >> chunk::kCellShift, false) &&
                find_chunk(thread->chunk_frees, address, block)
          : allocator.kind == AllocatorKind::size_classes &&
                side_table::aim(thread->sized_frees, address_of(address) >> size_class::kCellShift, false) &&
                find_sized(thread->sized_frees, address, block);
  if (!found || !try_release(*thread, address, block, real)) release_generally(*thread, address, real);
}

template <class Real>
[[gnu::noinline]] void release_sized(void* address, Real real) {
  const Thread& thread = *local.thread;
  CompactBlock block;
  if (find_sized(thread.sized_frees, address, block) && try_release(thread, address, block, real)) return;
  // Common, and it does nothing in the allocators that we know.
  if (address == nullptr && allocator.kind != AllocatorKind::unknown) return;
  release_beyond_window(address, real);
}

template <class Real>
[[gnu::always_inline]] inline void release(void* address, Real real) {
  const Thread& thread = *local.thread;
  CompactBlock block;
  if (!find_chunk(thread.chunk_frees, address, block) || !try_release(thread, address, block, real))
      [[unlikely]] {
    release_sized(address, real);
  }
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
  const Call call{.wants_clock = timer.wants_clock()};
  before_release(*thread, old_address, old, bytes, call);
  void* address = call_allocator([&] { return timer.time(real); });
  if (address != nullptr && old.found != Found::counted && local.inside == Inside::shim) {
    note_nested_allocation(address);
  } else if (address != nullptr) {
    count_reallocation(*thread, old, address != old_address, address, bytes, call);
  } else if (!frees_on_null) {
    restore_block(old_address, old);
  } else if (old.found == Found::counted) {
    count_free(*thread, old, call);
    count_free_without_countdown(thread->record->heap, old.is_large());
  }
  return address;
}

}  // namespace libstat
