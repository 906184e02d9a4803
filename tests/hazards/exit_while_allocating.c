// kind: lets its main thread leave, then exits from one thread while others allocate
// build: -pthread
// exit: 4
// min-bytes: 1000000
#define _GNU_SOURCE
#include "tests/programs/common.h"

static void* allocate(void* unused) {
  for (;;) churn(100);
  return unused;
}

static void* finish(void* main_thread) {
  join((pthread_t)main_thread);
  churn(1000);
  churn_for(0.02);
  say("exiting\n");
  exit(4);
}

int main(void) {
  start_thread(allocate, NULL);
  start_thread(allocate, NULL);
  start_thread(finish, (void*)pthread_self());
  pthread_exit(NULL);
}
