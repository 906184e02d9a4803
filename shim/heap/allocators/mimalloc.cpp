#include "shim/heap/allocators/mimalloc.h"

#include "shim/hooks/next.h"

namespace libstat::mimalloc {
namespace {

// 3.6, as mi_version() gives it. Earlier versions have fewer digits.
constexpr int kNewestCheckedVersion = 3'06'99;

template <class Character>
size_t string_bytes(const void* string) {
  size_t length = 0;
  while (static_cast<const Character*>(string)[length] != 0) length++;
  return (length + 1) * sizeof(Character);
}

}  // namespace

bool is_in(const LoadedObject& library) {
  return library.symbol("mi_malloc") != nullptr;
}

void describe(Allocator& described, bool is_whole) {
  described.name = "mimalloc";
  described.is_known = described.shows_its_memory = is_whole;
  const auto version = reinterpret_cast<int (*)()>(described.library.function("mi_version"));
  // See _mi_heap_realloc_zero.
  described.has_size_classes = described.resizes_plainly =
      is_whole && version != nullptr && version() <= kNewestCheckedVersion;
}

void for_each_slot(void* heap, VisitSlot visit) {
  using Visitor = bool (*)(const void*, const void*, void*, size_t, void*);
  const auto visit_blocks = reinterpret_cast<bool (*)(void*, bool, Visitor, void*)>(
      allocator.library.function("mi_heap_visit_blocks"));
  if (visit_blocks == nullptr || heap == nullptr) return;
  visit_blocks(
      heap, true,
      [](const void* /*heap*/, const void* /*area*/, void* slot, size_t slot_bytes, void* argument) {
        if (slot != nullptr) reinterpret_cast<VisitSlot>(argument)(static_cast<char*>(slot), slot_bytes);
        return true;
      },
      reinterpret_cast<void*>(visit));
}

size_t wide_string_bytes(const void* string, void* (*duplicate)(const void*)) {
  // Its characters have 16 bits in some versions and 32 in others. The former copy only the first of these.
  constexpr char32_t kProbe[] = U"a string longer than the smallest blocks";
  void* const copy = duplicate(kProbe);
  const bool is_wider = copy != nullptr && usable_bytes(copy, 0) >= sizeof kProbe;
  reinterpret_cast<void (*)(void*)>(known_next_address(Symbol::free))(copy);
  return is_wider ? string_bytes<char32_t>(string) : string_bytes<char16_t>(string);
}

}  // namespace libstat::mimalloc
