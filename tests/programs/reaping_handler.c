// Reaps its 100 children in a SIGCHLD handler, which interrupts its other calls. SIGKILL ends each child,
// so only the wait tells how it ended.
#define _GNU_SOURCE
#include <errno.h>

#include "tests/hazards/hooked_calls.h"

enum { kChildren = 100, kAtOnce = 5 };

static volatile sig_atomic_t reaped_count;

static void reap(int number) {
  (void)number;
  const int saved_errno = errno;
  while (waitpid(-1, NULL, WNOHANG) > 0) reaped_count++;
  errno = saved_errno;
}

int main(void) {
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = reap, .sa_flags = SA_RESTART}, NULL);
  for (int started = 0; started < kChildren;) {
    for (int i = 0; i < kAtOnce; i++, started++) {
      if (fork() == 0) raise(SIGKILL);
    }
    while (reaped_count < started) {
      call_heap();
      call_mappings();
      call_exec();
    }
  }
  return 0;
}
