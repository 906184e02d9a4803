#include "shim/hooks/next.h"

#include "shim/format/text.h"
#include "shim/platform/atomic.h"
#include "shim/platform/elf.h"
#include "shim/trace/thread.h"

namespace libstat {
namespace {

// For a call that reaches a hook although libc lacks the function: see exports.h.
long fail_as_missing() {
  errno = ENOSYS;
  return -1;
}

void* find_next_function(std::string_view name) {
  void* address = next_definer_of(name.data()).function(name.data());
  if (address != nullptr || !name.ends_with("64")) return address;
  // From 1.2.4 on, musl has no mmap64 and the like. Its loader binds them to the plain names.
  format::Text<32> plain;
  name.remove_suffix(2);
  plain << name;
  return next_definer_of(plain.c_str()).function(plain.c_str());
}

}  // namespace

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
  with_stack_room([&] { address = find_next_function(name); });
  // Not kept, since libpthread may yet be loaded.
  if (address == nullptr) return reinterpret_cast<void*>(fail_as_missing);
  store(known_next_address(symbol), address);
  return address;
}

Definer find_next_definer(Symbol symbol) {
  bool is_libc = false;
  with_stack_room([&] { is_libc = next_definer_of(name_of(symbol)).is_part_of_libc(); });
  return next_definers[static_cast<size_t>(symbol)] = is_libc ? Definer::libc : Definer::other;
}

}  // namespace libstat
