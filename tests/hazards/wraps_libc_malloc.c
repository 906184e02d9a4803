// kind: wraps malloc round __libc_malloc, and leaves the other entry points alone
// exit: 0
// min-bytes: 3000000
// or-note: heap_not_observed
#define _GNU_SOURCE
#include "tests/programs/common.h"

void* __libc_malloc(size_t size);
static long wrapped;

void* malloc(size_t size) {
  wrapped += size == 1000;
  return __libc_malloc(size);
}

int main(void) {
  for (int i = 0; i < 1000; i++) {
    free(realloc(malloc(1000), 1500));
    free(calloc(1, 500));
  }
  say("%ld calls were wrapped\n", wrapped);
  return 0;
}
