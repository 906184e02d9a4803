// kind: one thread keeps closing and reopening descriptor 3 while others allocate and start threads
// build: -pthread
// exit: 0
// min-bytes: 100000000
#define _GNU_SOURCE
#include <sys/mman.h>

#include "tests/programs/common.h"

static _Atomic int done;

static void* work(void* unused) {
  for (int i = 0; i < 100; i++) join(start_thread(churn_a_megabyte, NULL));
  churn_for(0.1);
  done = 1;
  return unused;
}

int main(void) {
  const pthread_t worker = start_thread(work, NULL);
  while (!done) {
    closefrom(3);
    REQUIRE(memfd_create("ledger", 0) == 3);
    REQUIRE(lseek(3, 0, SEEK_END) == 0);
  }
  join(worker);
  say("descriptor 3 was always its own\n");
  return 0;
}
