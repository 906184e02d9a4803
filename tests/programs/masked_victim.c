// Usage: masked_victim timer|suspend
// Truncates trace.bin. The first hooked call after that comes under a mask that no hook saw being set: in a
// thread that libc started for a timer, or in a handler that ends a sigsuspend.
// build: -pthread
#define _GNU_SOURCE
#include <signal.h>
#include <time.h>

#include "tests/programs/common.h"

static _Atomic int is_done;

static void after_timer(union sigval unused) {
  (void)unused;
  free(malloc(10));
  is_done = 1;
}

static void on_signal(int number) {
  (void)number;
  // NOLINTNEXTLINE(bugprone-signal-handler): a bare system call is safe here
  is_done = truncate("trace.bin", 0) == 0 && kill(getpid(), 0) == 0;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  if (is(argv[1], "timer")) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = after_timer};
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    REQUIRE(truncate("trace.bin", 0) == 0);
    REQUIRE(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1}}, NULL) == 0);
    while (!is_done) {
    }
    return 0;
  }
  sigset_t signals;
  sigfillset(&signals);
  signal(SIGUSR1, on_signal);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  raise(SIGUSR1);
  sigdelset(&signals, SIGUSR1);
  sigsuspend(&signals);
  return is_done ? 0 : 1;
}
