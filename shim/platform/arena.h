// Small pieces of the shim's own memory, which are never given back. Lock-free and async-signal-safe.
#pragma once

#include "shim/platform/pages.h"

namespace libstat::arena {

inline constexpr size_t kAlignment = 16;
inline constexpr size_t kMaxBytes = 32 << 10;

// Zeroed, or null.
void* allocate(size_t bytes);

// From now on, all of it comes from mappings.
void avoid_static_block();

template <class T>
T* make() {
  static_assert(alignof(T) <= kAlignment);
  static_assert(sizeof(T) <= kMaxBytes);
  return static_cast<T*>(allocate(sizeof(T)));
}

}  // namespace libstat::arena
