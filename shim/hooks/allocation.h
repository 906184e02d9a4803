// The three shapes of an allocator call. `real` makes the call itself, with the program's arguments.
#pragma once

#include "shim/format/scan_marks.h"
#include "shim/heap/call_timer.h"
#include "shim/heap/hot_path.h"

namespace libstat {

// A sanitizer finds who called it by frame pointers, so every frame of ours that it can be called from has
// one.
[[gnu::always_inline]] inline void keep_frame_pointer() {
  opaque(__builtin_frame_address(0));
}

// An allocator that we do not know may come back through the hooks, and its call must count only once.
template <class Real>
[[gnu::always_inline]] inline auto call_allocator(CallTimer& timer, Real real) {
  keep_frame_pointer();
  std::optional<InsideScope> inside;
  if (!allocator.is_known) inside.emplace(Inside::allocator);
  return timer.time(real);
}

template <class Real>
[[gnu::noinline]] void* allocate_generally(size_t bytes, bool is_plain, Real real) {
  CallTimer timer(program_thread(), bytes < format::kLargeBytes ? CallKind::allocation : CallKind::large);
  void* address = call_allocator(timer, real);
  if (address == nullptr) return nullptr;
  if (allocator.tell_caller != nullptr) allocator.tell_caller(address, __builtin_return_address(0));
  clear_for_scan(address, bytes, 0);
  return count_any(address, bytes, is_plain);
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
[[gnu::noinline]] void release_timed(void* address, CallKind kind, Real real) {
  CallTimer timer(program_thread(), kind);
  call_allocator(timer, [&] {
    real(address);
    return 0;
  });
}

template <class Real>
[[gnu::noinline]] void release_after_flush(void* address, Real real) {
  const bool is_timed = count_free_call(*local.counters);
  flush_shrinkage();
  if (is_timed) return release_timed(address, CallKind::free, real);
  real(address);
}

template <class Real>
[[gnu::always_inline]] inline void release_retired(format::HeapCounters& counters, const Thread& thread,
                                                   void* address, Real real) {
  if (counters.balance.room > thread.batch.threshold_bytes) [[unlikely]]
    return release_after_flush(address, real);
  if (count_free_call(counters)) [[unlikely]]
    return release_timed(address, CallKind::free, real);
  real(address);
}

[[gnu::noinline]] inline CallKind count_release(Thread& thread, const void* address) {
  const RetiredBlock block = retire_block(thread, address, 0);
  if (count_free(block, true)) return CallKind::free;
  return block.is_large() ? CallKind::large : CallKind::untimed;
}

// Moves the thread's window of frees, unless the hot path is not for this call.
inline bool aim_for_free(Thread& thread, const void* address) {
  const bool has_chunks = allocator.encoding == format::ShadowEncoding::chunks;
  return allocator.is_known && local.inside == Inside::program && thread.batch.deferred.call_count == 0 &&
         shadow::aim(thread, has_chunks ? kChunkFrees : kSizedFrees, address);
}

template <class Real>
[[gnu::noinline]] void release_generally(void* address, Real real) {
  Thread* thread = current_thread();
  if (thread == nullptr || address == nullptr) return real(address);
  time_header_read(*thread, address);
  format::HeapCounters& counters = thread->record->heap;
  if (Block block; aim_for_free(*thread, address) && (retire_chunk(counters, address, block, kAnySize) ||
                                                      retire_sized(counters, address, block, kAnySize))) {
    return release_retired(counters, *thread, address, real);
  }
  release_timed(address, count_release(*thread, address), real);
}

template <class Real>
[[gnu::always_inline]] inline void release_sized(void* address, Real real) {
  format::HeapCounters& counters = *local.counters;
  const Thread& thread = *local.thread;
  if (Block block; retire_sized(counters, address, block, kAnySize)) [[likely]]
    return release_retired(counters, thread, address, real);
  // Common, and it does nothing in the allocators that we know.
  if (address == nullptr && allocator.is_known) return;
  release_generally(address, real);
}

template <class Real>
[[gnu::always_inline]] inline void release(void* address, Real real) {
  format::HeapCounters& counters = *local.counters;
  const Thread& thread = *local.thread;
  if (Block block; retire_chunk(counters, address, block, kAnySize)) [[likely]]
    return release_retired(counters, thread, address, real);
  release_sized(opaque(address), real);
}

// `frees_on_null`: a null result means that the old block is gone, and not that the call failed.
template <class Real>
[[gnu::noinline]] void* resize_generally(void* old_address, size_t bytes, bool frees_on_null, Real real) {
  if (old_address == nullptr) return allocate_generally(bytes, false, real);
  Thread* thread = current_thread();
  if (thread == nullptr || local.inside == Inside::allocator) return real();
  const format::ResizeScope resizing;
  const RetiredBlock old = retire_block(*thread, old_address, bytes);
  CallTimer timer(program_thread(),
                  old.is_large() || bytes >= format::kLargeBytes ? CallKind::large : CallKind::allocation);
  void* address = call_allocator(timer, real);
  if (address != nullptr) {
    if (old.found == Found::counted) clear_for_scan(address, bytes, old.requested_bytes + old.slop_bytes);
    count_reallocation(old, address != old_address, address, bytes);
  } else if (frees_on_null) {
    count_free(old, false);
  } else {
    restore_block(old_address, old);
  }
  return address;
}

}  // namespace libstat
