#include "shim/heap/allocators/tcmalloc.h"

namespace libstat::tcmalloc {
namespace {

constexpr std::pair kNewestCheckedVersion{2, 18};

size_t (*allocated_size)(void* object, const void* block);

bool has_checked_version(const LoadedObject& library) {
  const auto read =
      reinterpret_cast<const char* (*)(int*, int*, const char**)>(library.function("tc_version"));
  std::pair<int, int> version;
  return read != nullptr && read(&version.first, &version.second, nullptr) != nullptr &&
         version <= kNewestCheckedVersion;
}

}  // namespace

bool is_in(const LoadedObject& library) {
  return library.symbol("tc_malloc") != nullptr;
}

void describe(Allocator& described, bool is_whole) {
  described.name = "tcmalloc";
  // The debugging build checks that new is paired with delete.
  const bool checks_pairs = described.library.symbol("_Z19__malloctrace_writePKcm") != nullptr;
  if (!is_whole || checks_pairs || !has_checked_version(described.library)) return;
  // It does not resize plainly: it leaves a growing block room to grow further.
  described.is_known = described.shows_its_memory = described.has_size_classes = true;
  // Until its constructor has run, malloc_usable_size calls the program's operator new, and answers 0 (see
  // MallocExtension::instance). This is the method that it reaches afterwards, which ignores its object.
  allocated_size = reinterpret_cast<decltype(allocated_size)>(
      described.library.function("_ZN22TCMallocImplementation16GetAllocatedSizeEPKv"));
  if (allocated_size != nullptr)
    described.usable_size = [](const void* block) { return allocated_size(nullptr, block); };
}

}  // namespace libstat::tcmalloc
