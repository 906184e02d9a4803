#include "shim/hooks/next.h"

#include "shim/platform/atomic.h"
#include "shim/platform/elf.h"
#include "shim/trace/thread.h"

namespace libstat {

const char* name_of(Symbol symbol) {
  // Not pointers, which the loader would have to relocate in every process.
  static constexpr char kNames[][28] = {
#define LIBSTAT_QUOTE(name) #name,
      LIBSTAT_HOOKS(LIBSTAT_QUOTE)
#undef LIBSTAT_QUOTE
  };
  return kNames[static_cast<size_t>(symbol)];
}

void* find_next_address(Symbol symbol) {
  const char* name = name_of(symbol);
  void* address = nullptr;
  with_stack_room([&] { address = next_definer_of(name).function(name); });
  store(known_next_address(symbol), address);
  return address;
}

Definer find_next_definer(Symbol symbol) {
  bool is_libc = false;
  with_stack_room([&] { is_libc = next_definer_of(name_of(symbol)) == LoadedObject::libc(); });
  return next_definers[static_cast<size_t>(symbol)] = is_libc ? Definer::libc : Definer::other;
}

}  // namespace libstat
