// kind: built with AddressSanitizer, which replaces malloc and the string functions and starts before libc
// build: -fsanitize=address -pthread
// exit: 0
// min-bytes: 2000000
// or-note: heap_not_observed
#define _GNU_SOURCE
#include "tests/programs/common.h"

static void* idle(void* unused) {
  pause();
  return unused;
}

int main(void) {
  // Cancelling loads libgcc, and the leak check must know the loader's blocks for what they are.
  const pthread_t idler = start_thread(idle, NULL);
  pthread_cancel(idler);
  join(idler);
  const pthread_t other = start_thread(churn_a_megabyte, NULL);
  churn(1000);
  join(other);
  say("sanitized\n");
  return 0;
}
