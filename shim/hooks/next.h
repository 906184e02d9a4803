// Defining a hook, and reaching the function that it stands in front of.
#pragma once

#include <cstddef>
#include <cstdint>

#include "shim/hooks/list.h"
#include "shim/platform/arch.h"

namespace libstat {

enum class Symbol : size_t {
#define LIBSTAT_ENUMERATE(name) name,
  LIBSTAT_HOOKS(LIBSTAT_ENUMERATE)
#undef LIBSTAT_ENUMERATE
      count
};

const char* name_of(Symbol symbol);

// Filled in on first use. The malloc family's are all known before any gate opens.
inline constinit void* next_addresses[static_cast<size_t>(Symbol::count)]{};

void* find_next_address(Symbol symbol);

inline void*& known_next_address(Symbol symbol) {
  return next_addresses[static_cast<size_t>(symbol)];
}

inline void* next_address(Symbol symbol) {
  void* known = known_next_address(symbol);
  return known != nullptr ? known : find_next_address(symbol);
}

enum class Definer : uint8_t { unknown, libc, other };
inline constinit Definer next_definers[static_cast<size_t>(Symbol::count)]{};

Definer find_next_definer(Symbol symbol);

// False if a library of the program's wraps the function, or has one of its own by that name.
inline bool is_next_libc(Symbol symbol) {
  const Definer known = next_definers[static_cast<size_t>(symbol)];
  return (known != Definer::unknown ? known : find_next_definer(symbol)) == Definer::libc;
}

}  // namespace libstat

// The C++ name is hook_NAME, which keeps it clear of libc's declaration and of the compiler's built-ins.
#define LIBSTAT_DECLARE_HOOK(Result, name, parameters) \
  [[gnu::visibility("default")]] Result hook_##name parameters asm(#name)
#define LIBSTAT_HOOK(Result, name, parameters)    \
  LIBSTAT_DECLARE_HOOK(Result, name, parameters); \
  Result hook_##name parameters

// For a hook with a name that a library might use for a variable or function of its own. Only a reference to
// libc's version then reaches the hook (check_match, in glibc's elf/dl-lookup.c). dlsym passes it over, so
// this is only for hooks that a wrapper may skip at little loss.
#define LIBSTAT_COMMON_WORD(name) asm(".symver " #name ", " #name "@" LIBSTAT_OLDEST_VERSION ", remove")

#define LIBSTAT_NEXT(name) reinterpret_cast<decltype(&hook_##name)>(next_address(Symbol::name))
#define LIBSTAT_KNOWN_NEXT(name) reinterpret_cast<decltype(&hook_##name)>(known_next_address(Symbol::name))

// For a hook that passes integers and pointers on without looking at them.
#define LIBSTAT_ANY_PARAMETERS (long a, long b, long c, long d, long e, long f)

// For a hook that depends on what libc's function does, or calls another in its place. Anyone else's function
// gets the call untouched. Both ways are tail calls, so arguments on the stack stay where they are.
#define LIBSTAT_LIBC_HOOK(Result, name, parameters)                                                     \
  Result hook_##name parameters;                                                                        \
  [[gnu::visibility("default")]] long choose_##name LIBSTAT_ANY_PARAMETERS asm(#name);                  \
  long choose_##name LIBSTAT_ANY_PARAMETERS {                                                           \
    void* chosen =                                                                                      \
        is_next_libc(Symbol::name) ? reinterpret_cast<void*>(hook_##name) : next_address(Symbol::name); \
    return reinterpret_cast<long (*)(long, ...)>(chosen)(a, b, c, d, e, f);                             \
  }                                                                                                     \
  Result hook_##name parameters
