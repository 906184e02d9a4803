// kind: built with AddressSanitizer, which replaces malloc and the string functions and starts before libc
// build: -fsanitize=address -pthread
// exit: 0
// min-bytes: 2000000
// or-note: heap_not_observed
#define _GNU_SOURCE
#include <pthread.h>

#include "tests/programs/common.h"

static void* work(void* unused) {
  churn(1000);
  return unused;
}

int main(void) {
  pthread_t other;
  REQUIRE(pthread_create(&other, NULL, work, NULL) == 0);
  work(NULL);
  REQUIRE(pthread_join(other, NULL) == 0);
  say("sanitized\n");
  return 0;
}
