// kind: relies on what each kind of lock returns
// build: -pthread
// exit: 0
// min-bytes: 1000000
#define _GNU_SOURCE
#include <errno.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "tests/programs/common.h"

#define SHOW(call)                                        \
  do {                                                    \
    errno = EDOM;                                         \
    const long result = (call);                           \
    say("%s gave %ld, errno %d\n", #call, result, errno); \
  } while (0)

static const struct timespec kPast = {1, 0}, kInvalid = {1, -1};
static struct {
  pthread_mutex_t mutex;
  long counter;
} * shared;

static void make_mutex(int type, int robustness, int protocol) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, type);
  pthread_mutexattr_setrobust(&attributes, robustness);
  pthread_mutexattr_setprotocol(&attributes, protocol);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  REQUIRE(pthread_mutex_init(&shared->mutex, &attributes) == 0);
}

static void* take_and_leave(void* unused) {
  pthread_mutex_lock(&shared->mutex);
  return unused;
}

static void* count_up(void* unused) {
  for (int i = 0; i < 2000; i++) {
    REQUIRE(pthread_mutex_lock(&shared->mutex) == 0);
    shared->counter++;
    REQUIRE(pthread_mutex_unlock(&shared->mutex) == 0);
  }
  return unused;
}

static void relock(int type, int robustness, int protocol) {
  make_mutex(type, robustness, protocol);
  const pthread_t other = start_thread(count_up, NULL);
  run_in_child(count_up);
  join(other);
  SHOW(pthread_mutex_clocklock(&shared->mutex, CLOCK_PROCESS_CPUTIME_ID, &kPast));
  SHOW(pthread_mutex_timedlock(&shared->mutex, &kInvalid));
  SHOW(pthread_mutex_trylock(&shared->mutex));
  SHOW(pthread_mutex_timedlock(&shared->mutex, &kPast));
  if (type != PTHREAD_MUTEX_NORMAL) SHOW(pthread_mutex_lock(&shared->mutex));
  for (int i = 0; i < (type == PTHREAD_MUTEX_NORMAL ? 1 : 5); i++) SHOW(pthread_mutex_unlock(&shared->mutex));
}

static void dead_owners(int protocol) {
  make_mutex(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST, protocol);
  join(start_thread(take_and_leave, NULL));
  SHOW(pthread_mutex_lock(&shared->mutex));
  SHOW(pthread_mutex_consistent(&shared->mutex));
  SHOW(pthread_mutex_unlock(&shared->mutex));
  run_in_child(take_and_leave);
  SHOW(pthread_mutex_lock(&shared->mutex));
  SHOW(pthread_mutex_unlock(&shared->mutex));
  // A failed try of an unrecoverable mutex leaves it locked in some versions of glibc.
  for (int i = 0; i < 2; i++) SHOW(pthread_mutex_lock(&shared->mutex));
}

static void rwlocks(void) {
  pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
  SHOW(pthread_rwlock_timedrdlock(&lock, &kInvalid));
  SHOW(pthread_rwlock_timedwrlock(&lock, &kInvalid));
  SHOW(pthread_rwlock_clockrdlock(&lock, CLOCK_PROCESS_CPUTIME_ID, &kPast));
  SHOW(pthread_rwlock_timedwrlock(&lock, &kPast));
  SHOW(pthread_rwlock_rdlock(&lock));
  SHOW(pthread_rwlock_wrlock(&lock));
  SHOW(pthread_rwlock_tryrdlock(&lock));
}

static void ignore(int number) {
  (void)number;
}

static void semaphores_and_futexes(void) {
  sem_t semaphore;
  int word = 1;
  sem_init(&semaphore, 0, 1);
  SHOW(sem_timedwait(&semaphore, &kInvalid));
  SHOW(sem_clockwait(&semaphore, CLOCK_PROCESS_CPUTIME_ID, &kPast));
  SHOW(sem_timedwait(&semaphore, &kPast));
  SHOW(sem_trywait(&semaphore));
  SHOW(sem_timedwait(&semaphore, &kPast));
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
  SHOW(sem_wait(&semaphore));
  SHOW(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, NULL));
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  SHOW(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL));
  SHOW(syscall(SYS_futex, &word, FUTEX_WAIT_BITSET, 1, &kPast, NULL, 1));
  SHOW(syscall(SYS_futex, NULL, FUTEX_WAIT, 0, NULL));
  SHOW(syscall(100000));
}

int main(void) {
  churn(1000);
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  for (int protocol = PTHREAD_PRIO_NONE; protocol <= PTHREAD_PRIO_INHERIT; protocol++) {
    for (int robustness = PTHREAD_MUTEX_STALLED; robustness <= PTHREAD_MUTEX_ROBUST; robustness++) {
      relock(PTHREAD_MUTEX_RECURSIVE, robustness, protocol);
      relock(PTHREAD_MUTEX_ERRORCHECK, robustness, protocol);
    }
    dead_owners(protocol);
  }
  relock(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_NONE);
  say("counted to %ld\n", shared->counter);
  rwlocks();
  semaphores_and_futexes();
  return 0;
}
