// kind: cancels threads in each kind of wait, and keeps a request pending through calls that must ignore it
// build: -pthread -fexceptions
// exit: 0
// min-bytes: 1000000
#define _GNU_SOURCE
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>

#include "tests/programs/sleepers.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_spinlock_t spinlock;
static sem_t empty, full;
static const struct timespec kFarOff = {4000000000, 0};
static int cleanups, steps;
static _Atomic pid_t waiter_tid;

static void clean_up(void* unused) {
  free(malloc(unused ? 1 : 200000));
  cleanups += pthread_mutex_unlock(&mutex) == 0;
}

static void block(long form) {
  siginfo_t info;
  if (form == 0) pthread_cond_wait(&condition, &mutex);
  if (form == 1) pthread_cond_timedwait(&condition, &mutex, &kFarOff);
  if (form == 2) pthread_cond_clockwait(&condition, &mutex, CLOCK_MONOTONIC, &kFarOff);
  if (form == 3) sem_wait(&empty);
  if (form == 4) sem_timedwait(&empty, &kFarOff);
  if (form == 5) sem_clockwait(&empty, CLOCK_MONOTONIC, &kFarOff);
  if (form == 6) waitpid(-1, NULL, 0);
  if (form == 7) waitid(P_ALL, 0, &info, WEXITED);
}

static void* wait_for_ever(void* form) {
  pthread_mutex_lock(&mutex);
  pthread_cleanup_push(clean_up, NULL);
  waiter_tid = gettid();
  for (;;) block((long)form);
  pthread_cleanup_pop(0);
  return NULL;
}

static void* with_request_pending(void* unused) {
  pthread_cancel(pthread_self());
  churn_for(0.03);
  munmap(mmap(NULL, 1 << 24, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1 << 24);
  pthread_detach(start_thread(churn_a_megabyte, NULL));
  pthread_spin_lock(&spinlock);
  steps++;
  // This one is a cancellation point even when it need not wait.
  sem_wait(&full);
  steps++;
  return unused;
}

int main(void) {
  sem_init(&empty, 0, 0);
  sem_init(&full, 0, 1);
  pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
  const pid_t child = fork();
  if (child == 0) _exit((int)sleep(60));
  for (long form = 0; form < 8; form++) {
    waiter_tid = 0;
    const pthread_t thread = start_thread(wait_for_ever, (void*)form);
    wait_until_asleep(&waiter_tid);
    pthread_cancel(thread);
    REQUIRE(join(thread) == PTHREAD_CANCELED);
  }
  kill(child, SIGKILL);
  wait_status_of(child);
  const int cancelled = join(start_thread(with_request_pending, NULL)) == PTHREAD_CANCELED;
  say("%d clean-ups, cancelled %d after %d steps\n", cleanups, cancelled, steps);
  return 0;
}
