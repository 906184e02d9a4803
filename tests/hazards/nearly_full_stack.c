// kind: allocates with 2 KiB of stack left
// build: -pthread -Wl,-z,now
// exit: 0
// min-bytes: 90000000
#define _GNU_SOURCE
#include <alloca.h>

#include "tests/programs/common.h"

enum { kSpareBytes = 2048 };

__attribute__((noinline)) static void work(void) {
  churn(50000);
  for (int i = 0; i < 10; i++) free(realloc(calloc(1, 200000), 4000000));
}

static void* fill_stack(void* unused) {
  pthread_attr_t attributes;
  void* lowest;
  size_t size;
  REQUIRE(pthread_getattr_np(pthread_self(), &attributes) == 0);
  pthread_attr_getstack(&attributes, &lowest, &size);
  // The loader needs more room than that to bind libc's own calls.
  free(realloc(calloc(1, 200000), 400000));
  volatile char* filler =
      alloca((size_t)((char*)__builtin_frame_address(0) - (char*)lowest) - kSpareBytes - 256);
  filler[0] = 1;
  work();
  return filler[0] ? unused : NULL;
}

int main(void) {
  join(start_thread(fill_stack, NULL));
  say("the stack held\n");
  return 0;
}
