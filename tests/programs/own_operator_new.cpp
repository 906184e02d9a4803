// build: -fsized-deallocation -rdynamic
// Replaces operator new with one that calls malloc, and prints the slop of the blocks that it leaves.
#include <malloc.h>

#include "tests/programs/common.h"

void* operator new(size_t bytes) {
  return malloc(bytes);
}

void operator delete(void* address) noexcept {
  free(address);
}

void operator delete(void* address, size_t /*bytes*/) noexcept {
  free(address);
}

namespace {

constexpr size_t kBytes = 3000;

void allocate_early() {
  free(malloc(kBytes));
}

// Runs before the allocator's own constructor.
[[gnu::section(".preinit_array"), gnu::used]] void (*const kEarly)() = allocate_early;

}  // namespace

int main() {
  size_t slop_bytes = 0;
  for (int i = 0; i < 10000; i++) slop_bytes += malloc_usable_size(operator new(kBytes)) - kBytes;
  say("%zu\n", slop_bytes);
}
