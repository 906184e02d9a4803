// kind: confines threads that are already allocating and contending, with no sigprocmask or mmap allowed
// build: -pthread
// exit: 0
// min-bytes: 2000000
#define _GNU_SOURCE
#include <semaphore.h>

#include "tests/hazards/seccomp_rules.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t progress, never;
static _Atomic int confined;

static void contend(void) {
  pthread_mutex_lock(&mutex);
  churn(10);
  pthread_mutex_unlock(&mutex);
}

static void* work(void* unused) {
  contend();
  sem_post(&progress);
  while (!confined) contend();
  for (int i = 0; i < 10000; i++) contend();
  sem_post(&progress);
  // Ending a thread takes calls that the filter forbids.
  for (;;) sem_wait(&never);
  return unused;
}

int main(void) {
  struct sock_filter rules[] = {LOAD_CALL_NUMBER, ON_CALL(write, ALLOW), ON_CALL(futex, ALLOW),
                                ON_CALL(exit_group, ALLOW), VERDICT(KILL_PROCESS)};
  sem_init(&progress, 0, 0);
  sem_init(&never, 0, 0);
  contend();
  for (int i = 0; i < 2; i++) start_thread(work, NULL);
  for (int i = 0; i < 2; i++) sem_wait(&progress);
  confine(rules, COUNT_OF(rules));
  confined = 1;
  for (int i = 0; i < 2; i++) sem_wait(&progress);
  say("finished while confined\n");
  return 0;
}
