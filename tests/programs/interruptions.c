// Usage: interruptions handler|clone
// Keeps 50 MB and churns 2 MB, in 10,000,001 allocations, while other code calls hooks on the same thread's
// data.
#define _GNU_SOURCE
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

#include "tests/programs/common.h"

static void* blocks[20000];
static char clone_stack[1 << 16];
static atomic_int is_done;

static void tick(int signal) {
  (void)signal;
  poll(NULL, 0, 0);
}

static int doze(void* unused) {
  while (!is_done) usleep(100);
  return unused != NULL;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  pid_t helper = 0;
  if (is(argv[1], "clone")) {
    helper = clone(doze, clone_stack + sizeof clone_stack, CLONE_VM | SIGCHLD, NULL);
  } else {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
  }
  REQUIRE(malloc(50000000));
  for (int round = 0; round < 500; round++) {
    for (size_t i = 0; i < COUNT_OF(blocks); i++) blocks[i] = malloc(100);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) free(blocks[i]);
  }
  is_done = 1;
  return helper != 0 && wait_status_of(helper) != 0;
}
