// Forks from a coroutine. The child touches 100 MB, and then starts 20 threads.
// build: -pthread
#define _GNU_SOURCE
#include <ucontext.h>

#include "tests/programs/common.h"

enum { kStackBytes = 1 << 20, kTouchedBytes = 100000000 };

static void fork_and_work(void) {
  const pid_t child = fork();
  if (child == 0) {
    memset(malloc(kTouchedBytes), 1, kTouchedBytes);
    for (int i = 0; i < 20; i++) join(start_thread(churn_a_megabyte, NULL));
    _exit(0);
  }
  REQUIRE(wait_status_of(child) == 0);
}

int main(void) {
  ucontext_t caller;
  ucontext_t coroutine;
  REQUIRE(getcontext(&coroutine) == 0);
  coroutine.uc_stack = (stack_t){.ss_sp = malloc(kStackBytes), .ss_size = kStackBytes};
  coroutine.uc_link = &caller;
  makecontext(&coroutine, fork_and_work, 0);
  REQUIRE(swapcontext(&caller, &coroutine) == 0);
  return 0;
}
