// build: -pthread
// Usage: hangs SCENARIO. Prints "ready" once its threads are where the scenario wants them, and never ends.
#define _GNU_SOURCE
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>

#include "tests/programs/sleepers.h"

enum { kThreadCount = 3 };

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t journal = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t* const kMutexes[kThreadCount] = {&accounts, &ledger, &journal};
static pthread_rwlock_t catalog = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t work_posted = PTHREAD_COND_INITIALIZER;

static const char* scenario;
static _Atomic pid_t tids[kThreadCount];
static atomic_int holder_count;

// Each thread calls this just before the wait that the scenario is about.
static void announce(long index) {
  tids[index] = gettid();
}

static void wait_for_holders(int count) {
  holder_count++;
  while (holder_count < count) usleep(200);
}

static void* take_two(void* argument) {
  const long index = (long)argument;
  const char name[] = {'r', 'i', 'n', 'g', (char)('0' + index), 0};
  pthread_setname_np(pthread_self(), name);
  pthread_mutex_lock(kMutexes[index]);  // first
  wait_for_holders(kThreadCount);
  announce(index);
  const struct timespec far_off = {time(NULL) + 3600, 0};
  if (is(scenario, "timed_ring") && index == 0) pthread_mutex_timedlock(&ledger, &far_off);
  if (is(scenario, "chain") && index == kThreadCount - 1) pause();
  pthread_mutex_lock(kMutexes[(index + 1) % kThreadCount]);  // second
  return NULL;
}

static void* take_two_in_order(void* argument) {
  const long index = (long)argument;
  for (;;) {
    pthread_mutex_t* first = kMutexes[index == 1 ? 1 : 0];
    pthread_mutex_t* second = kMutexes[index == 0 ? 1 : 2];
    pthread_mutex_lock(first);
    pthread_mutex_lock(second);
    pthread_mutex_unlock(first);
    pthread_mutex_unlock(second);
  }
  return NULL;
}

static void* take_accounts(void* argument) {
  announce((long)argument);
  pthread_mutex_lock(&accounts);
  return NULL;
}

static void* release_accounts(void* unused) {
  pthread_mutex_unlock(&accounts);
  return unused;
}

static void* wait_for_work(void* argument) {
  pthread_mutex_lock(&accounts);
  announce((long)argument);
  for (;;) pthread_cond_wait(&work_posted, &accounts);
  return NULL;
}

static void* wait_for_work_with_ledger(void* argument) {
  pthread_mutex_lock(&ledger);
  return wait_for_work(argument);
}

// The part of thread 0.
static void* hang(void* unused) {
  if (is(scenario, "self") || is(scenario, "handed_over")) {
    if (is(scenario, "handed_over")) {
      pthread_mutex_lock(&accounts);
      join(start_thread(release_accounts, NULL));
    }
    pthread_mutex_lock(&accounts);
  } else if (is(scenario, "exited")) {
    join(start_thread(take_accounts, (void*)1));
  } else if (is(scenario, "upgrade")) {
    pthread_rwlock_rdlock(&catalog);
    announce(0);
    pthread_rwlock_wrlock(&catalog);
  } else if (is(scenario, "join")) {
    pthread_mutex_lock(&accounts);
    const pthread_t other = start_thread(take_accounts, (void*)1);
    wait_until_asleep(&tids[1]);
    announce(0);
    join(other);
  } else if (is(scenario, "condition")) {
    start_thread(wait_for_work_with_ledger, (void*)1);
    wait_until_asleep(&tids[1]);
    pthread_mutex_lock(&accounts);
    announce(0);
    pthread_mutex_lock(&ledger);
  }
  return take_accounts(unused);
}

// The child is left with a mutex whose holder was not copied.
static void fork_while_held(void) {
  start_thread(wait_for_work_with_ledger, NULL);
  wait_until_asleep(&tids[0]);
  if (fork() != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  pthread_mutex_lock(&ledger);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  scenario = argv[1];
  void* (*body)(void*) = NULL;
  if (is(scenario, "ring") || is(scenario, "timed_ring") || is(scenario, "chain")) body = take_two;
  if (is(scenario, "ordered")) body = take_two_in_order;
  if (is(scenario, "pool")) body = wait_for_work;
  if (is(scenario, "fork")) {
    fork_while_held();
  } else if (body == NULL) {
    start_thread(hang, NULL);
    wait_until_asleep(&tids[0]);
  }
  for (long i = 0; body != NULL && i < kThreadCount; i++) start_thread(body, (void*)i);
  for (long i = 0; body != NULL && body != take_two_in_order && i < kThreadCount; i++)
    wait_until_asleep(&tids[i]);
  say("ready\n");
  for (;;) pause();
}
