#include "shim/platform/pages.h"

#include <sys/mman.h>

#include "shim/platform/atomic.h"
#include "shim/platform/kernel.h"

namespace libstat {
namespace {

using format::OwnMappings;

LIBSTAT_BUFFER OwnMappings first_own_mappings;

void* map_anonymous(uintptr_t wanted_address, size_t bytes, int flags) {
  return map_unlocked(wanted_address, bytes, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

bool list_own_mapping(const void* start, size_t bytes) {
  for (;;) {
    OwnMappings* const page = load(own_mappings);
    if (const uint64_t index = fetch_add(page->count, 1); index < OwnMappings::kCapacity) {
      page->ranges[index].start = address_of(start);
      store(page->ranges[index].bytes, bytes);
      return true;
    }
    auto* fresh = static_cast<OwnMappings*>(map_anonymous(0, sizeof(OwnMappings), 0));
    if (fresh == nullptr) return false;
    fresh->older_address = address_of(page);
    fresh->ranges[fresh->count++] = {address_of(fresh), sizeof *fresh};
    if (!replace(own_mappings, page, fresh)) Kernel::call(SYS_munmap, fresh, sizeof *fresh);
  }
}

void* map_listed(uintptr_t wanted_address, size_t bytes, int flags) {
  void* start = map_anonymous(wanted_address, bytes, flags);
  if (start == nullptr || list_own_mapping(start, bytes)) return start;
  Kernel::call(SYS_munmap, start, bytes);
  return nullptr;
}

// Newest first, until `visit` returns false.
template <class Visit>
void for_each_own_mapping(Visit visit) {
  for (OwnMappings* page = load(own_mappings); page != nullptr;
       page = reinterpret_cast<OwnMappings*>(page->older_address)) {
    for (size_t i = std::min<size_t>(load(page->count), OwnMappings::kCapacity); i-- > 0;) {
      if (!visit(page->ranges[i])) return;
    }
  }
}

}  // namespace

OwnMappings* own_mappings = &first_own_mappings;

void* mapped_or_null(long result) {
  return result < 0 ? nullptr : reinterpret_cast<void*>(result);
}

void* map_unlocked(uintptr_t wanted_address, size_t bytes, int flags, long fd, uint64_t offset) {
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  if (!load(memory_is_locked))
    return mapped_or_null(Kernel::call(SYS_mmap, wanted_address, bytes, kAccess, flags, fd, offset));
  // The kernel would fault in and lock a mapping that has any access.
  void* start = mapped_or_null(Kernel::call(SYS_mmap, wanted_address, bytes, PROT_NONE, flags, fd, offset));
  if (start == nullptr) return nullptr;
  Kernel::call(SYS_munlock, start, bytes);
  if (Kernel::call(SYS_mprotect, start, bytes, kAccess) == 0) return start;
  Kernel::call(SYS_munmap, start, bytes);
  return nullptr;
}

void* map_sparse(size_t bytes, uintptr_t wanted_address) {
  return map_listed(wanted_address, bytes, MAP_NORESERVE);
}

void* map_table(size_t bytes) {
  return map_listed(0, bytes, MAP_POPULATE);
}

void unmap_table(void* table, size_t bytes) {
  if (table == nullptr) return;
  for_each_own_mapping([table](OwnMappings::Range& range) {
    if (range.start != address_of(table) || load(range.bytes) == 0) return true;
    store(range.bytes, 0);
    return false;
  });
  Kernel::call(SYS_munmap, table, bytes);
}

void unlock_own_mappings() {
  for_each_own_mapping([](const OwnMappings::Range& range) {
    Kernel::call(SYS_munlock, range.start, load(range.bytes));
    return true;
  });
}

}  // namespace libstat
