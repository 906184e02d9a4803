// Reaps 100 children one by one in a timer's handler, which interrupts calls that add to the trace.
// SIGKILL ends each child, so only the wait tells how it ended.
#define _GNU_SOURCE
#include <errno.h>

#include "tests/hazards/hooked_calls.h"

enum { kChildren = 100, kIntervalMicroseconds = 300 };

static volatile sig_atomic_t reaped_count;

static void reap(int number) {
  (void)number;
  const int saved_errno = errno;
  if (waitpid(-1, NULL, WNOHANG) > 0) reaped_count++;
  if (reaped_count < kChildren) ualarm(kIntervalMicroseconds, 0);
  errno = saved_errno;
}

static void use_large_block(void) {
  free(malloc(kLargeBytes));
}

int main(void) {
  for (int i = 0; i < kChildren; i++) {
    if (fork() == 0) raise(SIGKILL);
  }
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = reap, .sa_flags = SA_RESTART}, NULL);
  ualarm(kIntervalMicroseconds, 0);
  for (unsigned path = 1; reaped_count < kChildren; path++) call_by_path(path, use_large_block);
  return 0;
}
