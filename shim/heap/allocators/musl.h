// musl's malloc, whose calloc calls malloc by its public name. So it is treated as an unknown allocator.
#pragma once

#include "shim/heap/allocator.h"

namespace libstat::musl {

// Its file is called libc.so, or else ld-musl-*.so.1.
inline bool is_in(const LoadedObject& library) {
  return library.symbol("_dl_debug_addr") != nullptr;
}

inline void describe(Allocator& described) {
  described.name = "musl";
  described.code = {};
}

}  // namespace libstat::musl
