#include "shim/memory/mappings.h"

#include <sys/mman.h>

#include <algorithm>

#include "shim/heap/allocator.h"
#include "shim/hooks/system_call.h"
#include "shim/stacks/frames.h"
#include "shim/timeline/timeline.h"

namespace libstat {
namespace {

// Touching this much new memory takes far longer than a stack does.
constexpr size_t kNotableBytes = 128 << 10;

void count_mapping(void* start, size_t bytes, mappings::Owner owner) {
  as_work([&](Work& work) {
    const bool is_notable =
        bytes >= kNotableBytes && !owner.is_reserved && mappings::would_reach_new_high(bytes);
    if (!owner.is_allocator) owner.site = mappings::count_call(try_capture_stack(work, is_notable), bytes);
    mappings::assign(address_of(start), bytes, owner);
    // The allocator is in the middle of a call, which may be counting on this thread's balance.
    if (!owner.is_allocator) timeline::offer(work);
  });
}

bool is_allocator(const void* caller) {
  return allocator.contains(caller) || local.inside == Inside::allocator;
}

// An allocator gives memory back in the middle of a free, which has had its chance to take a sample.
void before_giving_back(size_t bytes, const void* caller) {
  if (bytes != 0 && current_thread() != nullptr && !is_allocator(caller))
    as_work([bytes](Work& work) { timeline::offer_before_release(work, bytes); });
}

void forget_mapping(void* start, size_t bytes) {
  if (current_thread() != nullptr) with_stack_room([=] { mappings::remove(address_of(start), bytes); });
}

template <class Map>
void* map(const void* caller, size_t bytes, int protection, int flags, Map call) {
  if ((flags & MAP_FIXED) != 0) before_giving_back(bytes, caller);
  void* start = call();
  if (start == MAP_FAILED || current_thread() == nullptr) return start;
  if ((flags & (MAP_ANONYMOUS | MAP_HUGETLB)) == MAP_ANONYMOUS) {
    count_mapping(start, bytes,
                  {is_allocator(caller), protection == PROT_NONE, (flags & MAP_TYPE) != MAP_PRIVATE});
  } else {
    forget_mapping(start, bytes);
  }
  return start;
}

template <class Unmap>
int unmap(const void* caller, void* start, size_t bytes, Unmap call) {
  before_giving_back(bytes, caller);
  forget_mapping(start, bytes);
  return call();
}

int after_protecting(int result, void* start, size_t bytes, int protection) {
  if (result == 0 && protection != PROT_NONE && current_thread() != nullptr)
    with_stack_room([=] { mappings::make_accessible(address_of(start), bytes); });
  return result;
}

}  // namespace

#define LIBSTAT_MAP_HOOK(name)                                                                             \
  LIBSTAT_HOOK(void*, name, (void* hint, size_t bytes, int protection, int flags, int fd, off_t offset)) { \
    return map(__builtin_return_address(0), bytes, protection, flags,                                      \
               [=] { return LIBSTAT_NEXT(name)(hint, bytes, protection, flags, fd, offset); });            \
  }
LIBSTAT_MAP_HOOK(mmap)
LIBSTAT_MAP_HOOK(mmap64)

LIBSTAT_HOOK(int, munmap, (void* start, size_t bytes)) {
  return unmap(__builtin_return_address(0), start, bytes, [=] { return LIBSTAT_NEXT(munmap)(start, bytes); });
}

long watch_mapping_call(const SystemCall& call, const void* caller) {
  const auto& [start, bytes, protection, flags, fd, offset] = call.arguments;
  if (call.number == SYS_munmap)
    return unmap(caller, reinterpret_cast<void*>(start), bytes, [&] { return static_cast<int>(call()); });
  return reinterpret_cast<long>(map(caller, bytes, static_cast<int>(protection), static_cast<int>(flags),
                                    [&] { return reinterpret_cast<void*>(call()); }));
}

LIBSTAT_HOOK(int, madvise, (void* start, size_t bytes, int advice)) {
  if (advice == MADV_DONTNEED || advice == MADV_REMOVE)
    before_giving_back(bytes, __builtin_return_address(0));
  return LIBSTAT_NEXT(madvise)(start, bytes, advice);
}

// glibc's malloc moves the break under another name, so these calls are the program's or another allocator's.
LIBSTAT_HOOK(char*, sbrk, (intptr_t change)) {
  Thread* thread = current_thread();
  if (change < 0) before_giving_back(-change, __builtin_return_address(0));
  char* const before = LIBSTAT_NEXT(sbrk)(change);
  if (thread == nullptr || before == MAP_FAILED || is_allocator(__builtin_return_address(0))) return before;
  const auto page_of = [](char* address) { return round_up(address_of(address), page_bytes()); };
  const auto [low, high] = std::minmax({page_of(before), page_of(before + change)});
  if (change < 0) forget_mapping(reinterpret_cast<void*>(low), high - low);
  if (change > 0 && high > low) count_mapping(reinterpret_cast<void*>(low), high - low, {});
  return before;
}

LIBSTAT_HOOK(void*, mremap, (void* old_start, size_t old_bytes, size_t bytes, int flags, void* wanted)) {
  before_giving_back(old_bytes - std::min(old_bytes, bytes), __builtin_return_address(0));
  const mappings::Run old = mappings::run_at(address_of(old_start), address_of(old_start));
  forget_mapping(old_start, old_bytes);
  void* start = LIBSTAT_NEXT(mremap)(old_start, old_bytes, bytes, flags, wanted);
  Thread* thread = old.is_mapped ? current_thread() : nullptr;
  if (thread != nullptr && (start == MAP_FAILED || (flags & MREMAP_DONTUNMAP) != 0))
    with_stack_room([&] { mappings::assign(address_of(old_start), old_bytes, old.owner); });
  if (thread != nullptr && start != MAP_FAILED) count_mapping(start, bytes, old.owner);
  return start;
}

LIBSTAT_HOOK(int, mprotect, (void* start, size_t bytes, int protection)) {
  return after_protecting(LIBSTAT_NEXT(mprotect)(start, bytes, protection), start, bytes, protection);
}

LIBSTAT_HOOK(int, pkey_mprotect, (void* start, size_t bytes, int protection, int key)) {
  return after_protecting(LIBSTAT_NEXT(pkey_mprotect)(start, bytes, protection, key), start, bytes,
                          protection);
}

}  // namespace libstat
