#include "shim/heap/allocator.h"

#include "shim/heap/allocators/glibc.h"
#include "shim/heap/allocators/jemalloc.h"
#include "shim/heap/allocators/mimalloc.h"
#include "shim/heap/allocators/musl.h"
#include "shim/heap/allocators/sanitizer.h"
#include "shim/heap/allocators/tcmalloc.h"
#include "shim/memory/residency.h"
#include "shim/memory/shadow.h"
#include "shim/stacks/blocks.h"

namespace libstat {
namespace {

AddressRange extent_of(const LoadedObject& library) {
  uintptr_t start = UINTPTR_MAX;
  uintptr_t end = 0;
  for (const Elf64_Phdr& segment : library.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    start = std::min<uintptr_t>(start, segment.p_vaddr);
    end = std::max<uintptr_t>(end, segment.p_vaddr + segment.p_memsz);
  }
  return end == 0 ? AddressRange{} : AddressRange{library.bias() + start, end - start};
}

Gates gates_of_allocator() {
  if (!allocator.is_known || !arch::can_count_leading_zeros()) return {};
  if (allocator.encoding == format::ShadowEncoding::chunks) return {format::kLargeBytes, 0, 0};
  return {0, allocator.has_size_classes ? kLearnedSizes : 0, format::kLargeBytes};
}

}  // namespace

bool is_allocator_library(const LoadedObject& library) {
  return mimalloc::is_in(library) || jemalloc::is_in(library) || tcmalloc::is_in(library);
}

void identify_allocator(const LoadedObject& library, bool defines_whole_family, std::string_view tunables) {
  allocator.name = library.file_name();
  allocator.library = library;
  allocator.code = extent_of(library);
  allocator.usable_size = reinterpret_cast<size_t (*)(const void*)>(library.function("malloc_usable_size"));
  const bool is_whole = defines_whole_family && allocator.usable_size != nullptr;
  if (glibc::is_in(library)) {
    glibc::describe(allocator, is_whole, tunables);
  } else if (mimalloc::is_in(library)) {
    mimalloc::describe(allocator, is_whole);
  } else if (jemalloc::is_in(library)) {
    jemalloc::describe(allocator, is_whole);
  } else if (tcmalloc::is_in(library)) {
    tcmalloc::describe(allocator, is_whole);
  } else if (musl::is_in(library)) {
    musl::describe(allocator);
  } else if (sanitizer::is_in(library)) {
    sanitizer::describe(allocator);
  }
  open_gates = gates_of_allocator();
  sampled_blocks::tables.cell_shift = allocator.cell_shift();
  shadow::joins_leaves = allocator.is_known;
  heap_extent.all_seen = allocator.shows_its_memory;
  heap_extent.touches_only_blocks = allocator.is_libc;
}

size_t usable_bytes(const void* block, size_t requested_bytes) {
  if (allocator.usable_size == nullptr) return requested_bytes;
  if (allocator.is_known) return std::max(allocator.usable_size(block), requested_bytes);
  // It may allocate in order to answer.
  const InsideScope inside(Inside::allocator);
  return std::max(allocator.usable_size(block), requested_bytes);
}

}  // namespace libstat
