#include "shim/heap/allocators/jemalloc.h"

#include <array>

namespace libstat::jemalloc {

bool is_in(const LoadedObject& library) {
  return library.symbol("mallocx") != nullptr && library.symbol("mallctl") != nullptr;
}

void describe(Allocator& described, bool is_whole) {
  described.name = "jemalloc";
  // Its manual promises size classes. For realloc, see arena_ralloc_no_move.
  described.is_known = described.shows_its_memory = is_whole;
  described.has_size_classes = described.resizes_plainly = is_whole;
}

bool drops_arena(std::string_view setting) {
  return setting.starts_with("arena.") && (setting.ends_with(".reset") || setting.ends_with(".destroy"));
}

// A MIB has one number for each part of a setting's name.
bool drops_arena(std::span<const size_t> mib) {
  constexpr size_t kParts = 3;
  if (mib.size() != kParts) return false;
  const auto translate = reinterpret_cast<int (*)(const char*, size_t*, size_t*)>(
      allocator.library.function("mallctlnametomib"));
  return translate != nullptr &&
         std::ranges::any_of(std::array{"arena.0.reset", "arena.0.destroy"}, [&](const char* name) {
           size_t known[kParts];
           size_t length = kParts;
           return translate(name, known, &length) == 0 && known[0] == mib[0] && known[2] == mib[2];
         });
}

}  // namespace libstat::jemalloc
