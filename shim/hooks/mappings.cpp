#include "shim/memory/mappings.h"

#include <sys/mman.h>

#include "shim/heap/allocator.h"
#include "shim/hooks/next.h"
#include "shim/stacks/frames.h"
#include "shim/timeline/timeline.h"

namespace libstat {
namespace {

// Touching this much new memory takes far longer than a stack does.
constexpr size_t kNotableBytes = 128 << 10;

// Null for the shim's own mappings.
Thread* mapping_thread() {
  Thread* thread = current_thread();
  return local.inside == Inside::shim ? nullptr : thread;
}

void count_mapping(Thread& thread, void* start, size_t bytes, mappings::Owner owner) {
  Work work(thread);
  const bool is_notable =
      bytes >= kNotableBytes && !owner.is_reserved && mappings::would_reach_new_high(bytes);
  if (!owner.is_allocator) owner.site = mappings::count_call(try_capture_stack(work, is_notable), bytes);
  mappings::assign(address_of(start), bytes, owner);
  // The allocator is in the middle of a call, which may be counting on this thread's balance.
  if (!owner.is_allocator) timeline::sample_if_due(work);
}

std::optional<mappings::Owner> count_unmapping(void* start, size_t bytes, size_t kept_bytes,
                                               const void* caller) {
  Thread* thread = mapping_thread();
  if (thread == nullptr) return std::nullopt;
  const bool by_allocator = allocator.contains(caller) || local.inside == Inside::allocator;
  Work work(*thread);
  if (!by_allocator && kept_bytes < bytes) timeline::sample_if_higher(work, bytes - kept_bytes);
  return mappings::remove(address_of(start), bytes);
}

void* map(Symbol symbol, const void* caller, void* hint, size_t bytes, int protection, int flags, int fd,
          off_t offset) {
  Thread* thread = mapping_thread();
  if ((flags & MAP_FIXED) != 0) count_unmapping(hint, bytes, 0, caller);
  void* start =
      reinterpret_cast<decltype(&mmap)>(next_address(symbol))(hint, bytes, protection, flags, fd, offset);
  if (thread != nullptr && start != MAP_FAILED &&
      (flags & (MAP_ANONYMOUS | MAP_TYPE | MAP_HUGETLB)) == (MAP_ANONYMOUS | MAP_PRIVATE)) {
    count_mapping(*thread, start, bytes,
                  {allocator.contains(caller) || local.inside == Inside::allocator, protection == PROT_NONE});
  }
  return start;
}

}  // namespace

LIBSTAT_HOOK(void*, mmap, (void* hint, size_t bytes, int protection, int flags, int fd, off_t offset)) {
  return map(Symbol::mmap, __builtin_return_address(0), hint, bytes, protection, flags, fd, offset);
}

LIBSTAT_HOOK(void*, mmap64, (void* hint, size_t bytes, int protection, int flags, int fd, off_t offset)) {
  return map(Symbol::mmap64, __builtin_return_address(0), hint, bytes, protection, flags, fd, offset);
}

LIBSTAT_HOOK(int, munmap, (void* start, size_t bytes)) {
  count_unmapping(start, bytes, 0, __builtin_return_address(0));
  return LIBSTAT_NEXT(munmap)(start, bytes);
}

LIBSTAT_HOOK(void*, mremap, (void* old_start, size_t old_bytes, size_t bytes, int flags, void* wanted)) {
  const auto owner = count_unmapping(old_start, old_bytes, bytes, __builtin_return_address(0));
  void* start = LIBSTAT_NEXT(mremap)(old_start, old_bytes, bytes, flags, wanted);
  if (owner && (start == MAP_FAILED || (flags & MREMAP_DONTUNMAP) != 0)) {
    const InsideScope inside(Inside::shim);
    mappings::assign(address_of(old_start), old_bytes, *owner);
  }
  if (owner && start != MAP_FAILED) count_mapping(*local.thread, start, bytes, *owner);
  return start;
}

LIBSTAT_HOOK(int, mprotect, (void* start, size_t bytes, int protection)) {
  const int result = LIBSTAT_NEXT(mprotect)(start, bytes, protection);
  if (result == 0 && protection != PROT_NONE && mapping_thread() != nullptr) {
    const InsideScope inside(Inside::shim);
    mappings::make_accessible(address_of(start), bytes);
  }
  return result;
}

}  // namespace libstat
