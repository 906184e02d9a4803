// kind: starts threads and forks before any constructor, and again in its last destructor
// build: -pthread
// exit: 0
// min-bytes: 4000000
#define _GNU_SOURCE
#include "tests/programs/common.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void work(void) {
  pthread_mutex_lock(&mutex);
  free(realloc(calloc(1, 400000), 600000));
  join(start_thread(churn_a_megabyte, NULL));
  run_in_child(churn_a_megabyte);
  pthread_mutex_unlock(&mutex);
}

__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = work;

__attribute__((destructor(101))) static void late(void) {
  work();
  say("the last destructor ran\n");
}

int main(int argc, char** argv, char** environment) {
  say("%d arguments, environ %s\n", argc, environment == environ && !argv[argc] ? "matches" : "differs");
  return 0;
}
