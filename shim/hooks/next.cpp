#include "shim/hooks/next.h"

#include "shim/platform/atomic.h"
#include "shim/platform/elf.h"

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
  void* address = next_definer_of(name).function(name);
  store(known_next_address(symbol), address);
  return address;
}

bool is_next_libc(Symbol symbol) {
  enum class Definer : uint8_t { unknown, libc, other };
  static Definer definers[static_cast<size_t>(Symbol::count)];
  Definer& definer = definers[static_cast<size_t>(symbol)];
  if (definer == Definer::unknown)
    definer = next_definer_of(name_of(symbol)) == LoadedObject::libc() ? Definer::libc : Definer::other;
  return definer == Definer::libc;
}

}  // namespace libstat
