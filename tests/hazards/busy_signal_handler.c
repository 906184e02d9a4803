// kind: maps, forks and waits in a signal handler that keeps interrupting malloc
// exit: 0
// min-bytes: 1000000
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "tests/programs/common.h"

static volatile sig_atomic_t ticks;
static sem_t semaphore;

static void arm(void) {
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 100}}, NULL);
}

static void on_tick(int number) {
  const int saved_errno = errno;
  munmap(mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1 << 20);
  sem_post(&semaphore);
  sem_trywait(&semaphore);
  if (++ticks % 10 == 0) {
    const pid_t child = _Fork();
    // The child goes back into the call that was interrupted.
    if (child == 0) ticks = 1000000;
    if (child != 0) REQUIRE(wait_status_of(child) == 0 && number == SIGALRM);
  }
  if (ticks < 500) arm();
  errno = saved_errno;
}

int main(void) {
  sem_init(&semaphore, 0, 0);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick}, NULL);
  churn(1000);
  arm();
  while (ticks < 500) churn(10);
  if (ticks == 500) say("500 signals handled\n");
  return 0;
}
