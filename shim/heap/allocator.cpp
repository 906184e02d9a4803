#include "shim/heap/allocator.h"

#include <dlfcn.h>

#include "shim/heap/sized_word.h"
#include "shim/memory/residency.h"
#include "shim/memory/shadow.h"
#include "shim/stacks/blocks.h"

namespace libstat {
namespace {

// Until tcmalloc's constructor has run, its malloc_usable_size calls the program's operator new, and answers
// 0 (see MallocExtension::instance). This is the method that it reaches afterwards, which ignores its object.
void bypass_tcmalloc_extension(const LoadedObject& library) {
  static size_t (*method)(void* object, const void* block);
  method = reinterpret_cast<decltype(method)>(
      library.function("_ZN22TCMallocImplementation16GetAllocatedSizeEPKv"));
  if (method != nullptr) allocator.usable_size = [](const void* block) { return method(nullptr, block); };
}

}  // namespace

std::string_view known_allocator_name(const LoadedObject& library) {
  if (library.symbol("mi_malloc") != nullptr) return "mimalloc";
  if (library.symbol("mallocx") != nullptr && library.symbol("mallctl") != nullptr) return "jemalloc";
  if (library.symbol("tc_malloc") != nullptr) return "tcmalloc";
  return {};
}

size_t ask_unknown_allocator(const void* block) {
  if (allocator.usable_size == nullptr) return 0;
  // It may allocate in order to answer.
  const InsideScope inside(std::max(local.inside, Inside::allocator));
  return allocator.usable_size(block);
}

void excuse_loader_block(const void* block, const void* caller) {
  const LoadedObject object = LoadedObject::containing(caller);
  if (object && object.symbol("_r_debug") != nullptr && object != LoadedObject::executable())
    allocator.ignore_leak(block);
}

void identify_allocator(const LoadedObject& library, bool defines_whole_family) {
  allocator.library = library;
  allocator.usable_size = reinterpret_cast<size_t (*)(const void*)>(library.function("malloc_usable_size"));
  // A sanitizer aborts if it is asked about a block from before it was ready.
  if (library.symbol("__sanitizer_print_stack_trace") != nullptr) allocator.usable_size = nullptr;
  allocator.ignore_leak = reinterpret_cast<void (*)(const void*)>(library.function("__lsan_ignore_object"));
  const bool is_glibc = library.symbol("gnu_get_libc_version") != nullptr;
  allocator.name = is_glibc ? "glibc" : known_allocator_name(library);
  // tcmalloc's debugging build checks that new is paired with delete, which the hot path does not keep up.
  const bool checks_pairs = library.symbol("_Z19__malloctrace_writePKcm") != nullptr;
  if (allocator.name.empty()) {
    allocator.name = library.file_name();
  } else if (defines_whole_family && allocator.usable_size != nullptr && !checks_pairs) {
    allocator.kind = is_glibc ? AllocatorKind::chunks : AllocatorKind::size_classes;
    if (allocator.name == "tcmalloc") bypass_tcmalloc_extension(library);
  }
  dl_find_object found;
  if (!is_glibc && _dl_find_object(library.function("malloc"), &found) == 0) {
    allocator.start = address_of(found.dlfo_map_start);
    allocator.end = address_of(found.dlfo_map_end);
  }
  shadow::joins_leaves = heap_extent.all_seen = allocator.kind != AllocatorKind::unknown;
  sampled_blocks::tables.cell_shift =
      allocator.kind == AllocatorKind::chunks ? chunk::kCellShift : size_class::kCellShift;
  heap_extent.touches_only_blocks = allocator.kind == AllocatorKind::chunks;
  // tcmalloc leaves a growing block room to grow further.
  allocator.resizes_plainly = allocator.name != "tcmalloc";
  if (allocator.kind == AllocatorKind::chunks) open_gates.chunk_bytes = format::kLargeBytes;
  if (allocator.kind == AllocatorKind::size_classes) open_gates = {0, kLearnedSizes, format::kLargeBytes};
}

}  // namespace libstat
