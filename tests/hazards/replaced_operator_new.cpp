// kind: replaces only the plain operator new and delete, which the other forms must reach
// build: -fsized-deallocation
// exit: 0
// min-bytes: 3000000
#include <new>

#include "tests/programs/common.h"

#ifndef __clang__
#pragma GCC diagnostic ignored "-Wsized-deallocation"
#endif

static int news, deletes;

// The header makes a block that skips either function a crash.
__attribute__((noinline)) void* operator new(size_t size) {
  news++;
  char* header = static_cast<char*>(malloc(size + 16));
  return header + 16;
}

__attribute__((noinline)) void operator delete(void* address) noexcept {
  deletes++;
  free(static_cast<char*>(address) - 16);
}

#pragma GCC diagnostic ignored "-Wmismatched-new-delete"
int main() {
  for (int i = 0; i < 1000; i++) {
    operator delete[](operator new[](1000));
    operator delete(operator new(1000, std::nothrow), 1000);
    operator delete[](operator new[](1000, std::nothrow), std::nothrow);
  }
  say("%d news, %d deletes\n", news, deletes);
}
