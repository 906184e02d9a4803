// kind: looks for threads, children, handlers, timers and symbols that are not its own
// exit: 0
// min-bytes: 1000000
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "tests/programs/common.h"

extern void* mallocx(size_t size, int flags) __attribute__((weak));
extern void* mi_malloc(size_t size) __attribute__((weak));
extern void* tc_malloc(size_t size) __attribute__((weak));

int main(void) {
  say("errno %d, dlerror %d\n", errno, dlerror() != NULL);
  churn(1000);
  churn_for(0.03);
  struct stat tasks;
  REQUIRE(stat("/proc/self/task", &tasks) == 0);
  say("threads %d, single %d\n", (int)tasks.st_nlink - 2, __libc_single_threaded);
  say("children %d\n", waitpid(-1, NULL, WNOHANG | __WALL) >= 0);

  sigset_t blocked;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action = {.sa_handler = SIG_DFL};
    sigaction(number, NULL, &action);
    if (action.sa_handler != SIG_DFL || sigismember(&blocked, number) == 1)
      say("signal %d is taken\n", number);
  }
  stack_t signal_stack;
  REQUIRE(sigaltstack(NULL, &signal_stack) == 0 && signal_stack.ss_flags == SS_DISABLE);
  for (int which = ITIMER_REAL; which <= ITIMER_PROF; which++) {
    struct itimerval timer;
    REQUIRE(getitimer(which, &timer) == 0 && !timerisset(&timer.it_value));
  }

  REQUIRE(!mallocx && !mi_malloc && !tc_malloc);
  static const char* const kSymbols[] = {
      "mallocx", "sdallocx", "mallctl",       "mi_free",           "tc_free",
      "_Znwm",   "_ZdlPv",   "unw_backtrace", "_Unwind_Backtrace", "_Unwind_RaiseException"};
  for (size_t i = 0; i < COUNT_OF(kSymbols); i++)
    say("%s %d\n", kSymbols[i], dlsym(RTLD_DEFAULT, kSymbols[i]) != NULL);
  return 0;
}
