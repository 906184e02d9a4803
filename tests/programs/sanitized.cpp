// Usage: sanitized COUNT [misuse]
// For builds with a sanitizer. On each of two threads, allocates and frees COUNT blocks of 1000 bytes by
// malloc, and as many by new. With `misuse`, it first leaks one block from each of four functions.
#include "tests/programs/common.h"

namespace {

void* volatile sink;
long count;

[[gnu::noinline]] void leak_by_malloc() {
  sink = malloc(101);
}
[[gnu::noinline]] void leak_by_new() {
  sink = new char[102];
}
[[gnu::noinline]] void leak_by_realloc() {
  sink = realloc(malloc(1), 103);
}
[[gnu::noinline]] void leak_by_alignment() {
  void* block = nullptr;
  REQUIRE(posix_memalign(&block, 64, 104) == 0);
  sink = block;
}

void* leak(void* unused) {
  leak_by_malloc();
  leak_by_new();
  leak_by_realloc();
  leak_by_alignment();
  sink = nullptr;
  return unused;
}

void* work(void* unused) {
  churn(count);
  for (long i = 0; i < count; i++) {
    char* volatile block = new char[1000];
    delete[] block;
  }
  return unused;
}

}  // namespace

int main(int argc, char** argv) {
  count = atol(argv[1]);
  // On a thread that ends, so that no stale pointer stays on a stack.
  if (argc > 2) join(start_thread(leak, nullptr));
  join(start_thread(work, nullptr));
  work(nullptr);
  return 0;
}
