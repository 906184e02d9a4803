// kind: forks while other threads allocate from ever new stacks, so in the middle of an unwind
// build: -pthread
// exit: 0
// min-bytes: 1000000
#define _GNU_SOURCE
#include "tests/programs/common.h"

static _Atomic int done;

// Each bit of `path` picks one of two call sites.
__attribute__((noinline)) static int descend(unsigned path, int depth) {
  if (depth == 0) {
    free(malloc(100000));
    return 0;
  }
  if (path & 1) return descend(path >> 1, depth - 1) + 1;
  return descend(path >> 1, depth - 1) * 3;
}

static void* allocate(void* unused) {
  for (unsigned path = 0; !done; path++) descend(path, 10);
  return unused;
}

static void* in_child(void* unused) {
  for (unsigned path = 0; path < 20; path++) descend(path, 12);
  return unused;
}

static void in_fork_handler(void) {
  churn(5);
}

int main(void) {
  pthread_atfork(in_fork_handler, in_fork_handler, in_fork_handler);
  const pthread_t threads[] = {start_thread(allocate, NULL), start_thread(allocate, NULL)};
  for (int i = 0; i < 100; i++) run_in_child(in_child);
  done = 1;
  for (size_t i = 0; i < COUNT_OF(threads); i++) join(threads[i]);
  say("100 children ended well\n");
  return 0;
}
