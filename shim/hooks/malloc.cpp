#include "shim/hooks/malloc.h"

#include "shim/hooks/allocation.h"

namespace libstat {
namespace {

[[gnu::noinline]] void* reallocate_generally(void* address, size_t bytes) {
  if (Thread* thread = current_thread(); thread != nullptr && address != nullptr)
    aim_for_free(*thread, address);
  return resize_generally(address, bytes, bytes == 0,
                          [=] { return LIBSTAT_KNOWN_NEXT(realloc)(address, bytes); });
}

// The realloc failed, so the old block is live after all.
[[gnu::cold]] void* restore_compact(void* address, size_t bytes) {
  const Block block = measure_block(address, bytes, false);
  put_block(address, block);
  if (Thread* thread = current_thread(); thread != nullptr) {
    thread->record->heap.slop_bytes += static_cast<int64_t>(block.slop_bytes);
    grow_balance(thread->record->heap, static_cast<int64_t>(block.requested_bytes));
  }
  return nullptr;
}

// Taking the old size off first cannot change the peak, while the balance stays within its threshold.
template <bool kChunks>
[[gnu::noinline]] void* reallocate_compact(void* old_address, size_t bytes) {
  const format::ResizeScope resizing;
  format::HeapCounters& counters = *local.counters;
  const auto fits = [&](int64_t old_bytes) {
    return counters.balance.room + old_bytes <= local.thread->batch.threshold_bytes;
  };
  Block old;
  if (bytes == 0 || !(kChunks ? retire_chunk(counters, old_address, old, fits)
                              : retire_sized(counters, old_address, old, fits))) [[unlikely]]
    return reallocate_generally(old_address, bytes);
  void* address = LIBSTAT_KNOWN_NEXT(realloc)(old_address, bytes);
  if (address == nullptr) [[unlikely]]
    return restore_compact(old_address, old.requested_bytes);
  const Resize resize(address != old_address, old.requested_bytes, bytes);
  if (kChunks) return count_chunk(address, bytes, resize);
  if (bytes >= gates.learned_bytes || !allocator.resizes_plainly) [[unlikely]]
    return count_measured(address, bytes, resize);
  if (address != old_address) return count_learned(address, bytes, resize);
  return count_sized<false>(address, bytes, {bytes, old.requested_bytes + old.slop_bytes}, resize);
}

[[gnu::noinline]] int align_generally(void** result, size_t alignment, size_t bytes) {
  keep_frame_pointer();
  int error = 0;
  allocate_generally(bytes, false, [&] {
    error = LIBSTAT_KNOWN_NEXT(posix_memalign)(result, alignment, bytes);
    return error == 0 ? *result : nullptr;
  });
  return error;
}

}  // namespace

void* hook_malloc(size_t bytes) {
  return allocate<true>(bytes, [=] { return LIBSTAT_KNOWN_NEXT(malloc)(bytes); });
}

void hook_free(void* address) {
  release(address, [](void* block) { LIBSTAT_KNOWN_NEXT(free)(block); });
}

void* hook_calloc(size_t count, size_t each_bytes) {
  // If the product overflows, the call fails and nothing is counted.
  return allocate<true>(count * each_bytes, [=] { return LIBSTAT_KNOWN_NEXT(calloc)(count, each_bytes); });
}

void* hook_realloc(void* address, size_t bytes) {
  // Some interpreters allocate everything this way, and malloc is the shorter road.
  if (address == nullptr) {
    const auto by_malloc = [=] { return LIBSTAT_KNOWN_NEXT(malloc)(bytes); };
    if (bytes < gates.chunk_bytes) [[likely]]
      return count_chunk(by_malloc(), bytes);
    if (bytes < gates.learned_bytes) return count_learned(by_malloc(), bytes);
    return reallocate_generally(nullptr, bytes);
  }
  if (bytes < gates.chunk_bytes) return reallocate_compact<true>(address, bytes);
  return bytes < gates.measured_bytes ? reallocate_compact<false>(address, bytes)
                                      : reallocate_generally(address, bytes);
}

void* hook_reallocarray(void* address, size_t count, size_t each_bytes) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, each_bytes, &bytes)) bytes = SIZE_MAX;
  // glibc's calls realloc by its public name, which counts the call, or reaches the program's own realloc.
  if (current_thread() == nullptr || allocator.is_libc ||
      allocator.library.symbol("reallocarray") == nullptr) {
    return LIBSTAT_KNOWN_NEXT(reallocarray)(address, count, each_bytes);
  }
  return resize_generally(address, bytes, bytes == 0,
                          [=] { return LIBSTAT_KNOWN_NEXT(reallocarray)(address, count, each_bytes); });
}

int hook_posix_memalign(void** result, size_t alignment, size_t bytes) {
  const bool is_chunk = bytes < gates.chunk_bytes;
  if (!is_chunk && bytes >= gates.measured_bytes) [[unlikely]]
    return align_generally(result, alignment, bytes);
  const int error = LIBSTAT_KNOWN_NEXT(posix_memalign)(result, alignment, bytes);
  if (error != 0) [[unlikely]]
    return error;
  is_chunk ? count_chunk(*result, bytes) : count_measured(*result, bytes);
  return 0;
}

void* hook_aligned_alloc(size_t alignment, size_t bytes) {
  return allocate<false>(bytes, [=] { return LIBSTAT_KNOWN_NEXT(aligned_alloc)(alignment, bytes); });
}

void* hook_memalign(size_t alignment, size_t bytes) {
  return allocate<false>(bytes, [=] { return LIBSTAT_KNOWN_NEXT(memalign)(alignment, bytes); });
}

void* hook_valloc(size_t bytes) {
  return allocate<false>(bytes, [=] { return LIBSTAT_KNOWN_NEXT(valloc)(bytes); });
}

// A program's own malloc often passes its calls on by these names. With another allocator in between, they
// are that one's business.
#define LIBSTAT_LIBC_ALIAS(name)                                                                            \
  LIBSTAT_HOOK(void*, __libc_##name, (size_t a, size_t b)) {                                                \
    const bool is_counted = current_thread() != nullptr && allocator.is_libc;                               \
    void* chosen = is_counted ? reinterpret_cast<void*>(hook_##name) : next_address(Symbol::__libc_##name); \
    return reinterpret_cast<decltype(&hook___libc_##name)>(chosen)(a, b);                                   \
  }
LIBSTAT_LIBC_ALIAS(malloc)
LIBSTAT_LIBC_ALIAS(calloc)
LIBSTAT_LIBC_ALIAS(realloc)
LIBSTAT_LIBC_ALIAS(free)
LIBSTAT_LIBC_ALIAS(memalign)

void* hook_pvalloc(size_t bytes) {
  // jemalloc has none. The block is then glibc's, and jemalloc would crash if asked its size.
  if (current_thread() == nullptr || allocator.library.symbol("pvalloc") == nullptr)
    return LIBSTAT_KNOWN_NEXT(pvalloc)(bytes);
  return allocate_generally(bytes, false, [=] { return LIBSTAT_KNOWN_NEXT(pvalloc)(bytes); });
}

}  // namespace libstat
