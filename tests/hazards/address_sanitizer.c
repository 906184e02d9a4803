// kind: built with AddressSanitizer, which replaces malloc and the string functions and starts before libc
// build: -fsanitize=address -pthread
// exit: 0
// min-bytes: 2000000
// or-note: heap_not_observed
#define _GNU_SOURCE
#include "tests/programs/common.h"

int main(void) {
  const pthread_t other = start_thread(churn_a_megabyte, NULL);
  churn(1000);
  join(other);
  say("sanitized\n");
  return 0;
}
