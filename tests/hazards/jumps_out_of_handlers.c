// kind: times its sleeps out by jumping from a signal handler, as shells and database clients do
// exit: 0
// min-bytes: 4000000
#define _GNU_SOURCE
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

#include "tests/programs/common.h"

static sigjmp_buf timeout;

static void on_alarm(int number) {
  siglongjmp(timeout, number);
}

int main(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
  for (volatile int round = 0; round < 2000; round++) {
    churn(2);
    if (sigsetjmp(timeout, 1) != 0) continue;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 1 + round % 40}}, NULL);
    for (;;) poll(NULL, 0, 0);
  }
  say("2000 timeouts\n");
  return 0;
}
