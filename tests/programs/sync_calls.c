// build: -pthread
// Usage: sync_calls wait FORM       takes a lock, and makes a second thread wait for it
//        sync_calls time_out FORM   the same, but the wait runs out
//        sync_calls try FORM        fails 1000 tries, then succeeds in one
//        sync_calls free FORM       takes a free lock 1000 times
//        sync_calls yield FORM      yields 1000 times on each of two threads
// The first two print the least and the most seconds that the wait can have lasted.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <threads.h>

#include "tests/programs/sleepers.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_spinlock_t spinlock;
static pthread_barrier_t barrier;
static sem_t semaphore;
static mtx_t c11_mutex;
static cnd_t c11_condition;
static atomic_int futex_word;

static const char *scenario, *form;
static struct timespec wall_deadline, steady_deadline;
static atomic_int waiter_tid, has_returned;
static double call_seconds, cpu_before_call_seconds;

#ifdef __x86_64__
// Condition variables as programs linked before glibc 2.3.2 have them.
int old_cond_wait(pthread_cond_t*, pthread_mutex_t*);
int old_cond_timedwait(pthread_cond_t*, pthread_mutex_t*, const struct timespec*);
int old_cond_signal(pthread_cond_t*);
__asm__(".symver old_cond_wait, pthread_cond_wait@GLIBC_2.2.5");
__asm__(".symver old_cond_timedwait, pthread_cond_timedwait@GLIBC_2.2.5");
__asm__(".symver old_cond_signal, pthread_cond_signal@GLIBC_2.2.5");
#else
#define old_cond_wait pthread_cond_wait
#define old_cond_timedwait pthread_cond_timedwait
#define old_cond_signal pthread_cond_signal
#endif

static int form_starts(const char* prefix) {
  return strncmp(form, prefix, strlen(prefix)) == 0;
}

// Returns 0 if it got what it waited for.
static long call_form(void) {
#define FORM(name, ...) \
  if (is(form, #name)) return name(__VA_ARGS__)
  FORM(pthread_mutex_lock, &mutex);
  FORM(pthread_mutex_trylock, &mutex);
  FORM(pthread_mutex_timedlock, &mutex, &wall_deadline);
  FORM(pthread_mutex_clocklock, &mutex, CLOCK_MONOTONIC, &steady_deadline);
  FORM(pthread_rwlock_rdlock, &rwlock);
  FORM(pthread_rwlock_wrlock, &rwlock);
  FORM(pthread_rwlock_tryrdlock, &rwlock);
  FORM(pthread_rwlock_trywrlock, &rwlock);
  FORM(pthread_rwlock_timedrdlock, &rwlock, &wall_deadline);
  FORM(pthread_rwlock_timedwrlock, &rwlock, &wall_deadline);
  FORM(pthread_rwlock_clockrdlock, &rwlock, CLOCK_MONOTONIC, &steady_deadline);
  FORM(pthread_rwlock_clockwrlock, &rwlock, CLOCK_MONOTONIC, &steady_deadline);
  FORM(pthread_spin_lock, &spinlock);
  FORM(pthread_spin_trylock, &spinlock);
  FORM(sem_wait, &semaphore);
  FORM(sem_trywait, &semaphore);
  FORM(sem_timedwait, &semaphore, &wall_deadline);
  FORM(sem_clockwait, &semaphore, CLOCK_MONOTONIC, &steady_deadline);
  FORM(pthread_cond_wait, &condition, &mutex);
  FORM(pthread_cond_timedwait, &condition, &mutex, &wall_deadline);
  FORM(pthread_cond_clockwait, &condition, &mutex, CLOCK_MONOTONIC, &steady_deadline);
  FORM(old_cond_wait, &condition, &mutex);
  FORM(old_cond_timedwait, &condition, &mutex, &wall_deadline);
  FORM(mtx_lock, &c11_mutex);
  FORM(mtx_trylock, &c11_mutex);
  FORM(mtx_timedlock, &c11_mutex, &wall_deadline);
  // NOLINTBEGIN(bugprone-spuriously-wake-up-functions): the test counts exactly one wait.
  FORM(cnd_wait, &c11_condition, &c11_mutex);
  FORM(cnd_timedwait, &c11_condition, &c11_mutex, &wall_deadline);
  // NOLINTEND(bugprone-spuriously-wake-up-functions)
  if (is(form, "futex_wait")) return syscall(SYS_futex, &futex_word, FUTEX_WAIT_PRIVATE, 0, NULL);
  if (is(form, "futex_wait_bitset"))
    return syscall(SYS_futex, &futex_word, FUTEX_WAIT_BITSET, 0, &steady_deadline, NULL,
                   FUTEX_BITSET_MATCH_ANY);
  if (is(form, "futex_clock_pi")) return syscall(SYS_futex, &futex_word, FUTEX_LOCK_PI2, 0, &steady_deadline);
  REQUIRE(is(form, "pthread_barrier_wait"));
  return pthread_barrier_wait(&barrier) > 0;
}

static void hold(void) {
  if (form_starts("pthread_mutex")) pthread_mutex_lock(&mutex);
  if (form_starts("pthread_rwlock")) pthread_rwlock_wrlock(&rwlock);
  if (form_starts("pthread_spin")) pthread_spin_lock(&spinlock);
  if (form_starts("sem")) sem_wait(&semaphore);
  if (form_starts("mtx")) mtx_lock(&c11_mutex);
  if (is(form, "futex_clock_pi")) futex_word = gettid();
}

static void release(void) {
  if (form_starts("pthread_mutex")) pthread_mutex_unlock(&mutex);
  if (form_starts("pthread_rwlock")) pthread_rwlock_unlock(&rwlock);
  if (form_starts("pthread_spin")) pthread_spin_unlock(&spinlock);
  if (form_starts("sem")) sem_post(&semaphore);
  if (form_starts("mtx")) mtx_unlock(&c11_mutex);
  if (form_starts("pthread_cond")) pthread_cond_signal(&condition);
  if (form_starts("old_cond")) old_cond_signal(&condition);
  if (form_starts("cnd")) cnd_signal(&c11_condition);
  if (form_starts("pthread_barrier")) pthread_barrier_wait(&barrier);
  if (is(form, "futex_clock_pi")) syscall(SYS_futex, &futex_word, FUTEX_UNLOCK_PI);
  if (form_starts("futex_wait"))
    syscall(SYS_futex, &futex_word, is(form, "futex_wait") ? FUTEX_WAKE_PRIVATE : FUTEX_WAKE, 1);
}

static struct timespec after(clockid_t clock, double seconds) {
  const double time = seconds_on(clock) + seconds;
  return (struct timespec){(time_t)time, (long)((time - (double)(time_t)time) * 1e9)};
}

static void set_deadlines(double seconds) {
  // In this order, no wait runs out before the steady deadline.
  steady_deadline = after(CLOCK_MONOTONIC, seconds);
  wall_deadline = after(CLOCK_REALTIME, seconds);
}

static void* waiter(void* unused) {
  const int times_out = is(scenario, "time_out");
  if (strstr(form, "cond")) pthread_mutex_lock(&mutex);
  if (form_starts("cnd")) mtx_lock(&c11_mutex);
  set_deadlines(times_out ? 0.1 : 100);
  cpu_before_call_seconds = seconds_on(CLOCK_THREAD_CPUTIME_ID);
  waiter_tid = gettid();
  const double start = seconds_on(CLOCK_MONOTONIC);
  const long result = call_form();
  call_seconds = seconds_on(CLOCK_MONOTONIC) - start;
  has_returned = 1;
  REQUIRE((result != 0) == times_out);
  return unused;
}

static int is_waiting(pthread_t thread) {
  clockid_t clock;
  if (!form_starts("pthread_spin")) return is_asleep(waiter_tid);
  return waiter_tid != 0 && pthread_getcpuclockid(thread, &clock) == 0 &&
         seconds_on(clock) > cpu_before_call_seconds + 0.003;
}

// The wait covers the time from when it was seen to the release or the deadline, and lies within the call.
static void plant_wait(void) {
  hold();
  const pthread_t thread = start_thread(waiter, NULL);
  while (!has_returned && !is_waiting(thread)) usleep(200);
  const double seen = seconds_on(CLOCK_MONOTONIC);
  double end = (double)steady_deadline.tv_sec + (double)steady_deadline.tv_nsec / 1e9;
  if (is(scenario, "wait")) {
    usleep(100000);
    end = seconds_on(CLOCK_MONOTONIC);
    release();
  }
  join(thread);
  say("[%.9f, %.9f]\n", end - seen, call_seconds);
}

static void* fail_tries(void* unused) {
  for (int i = 0; i < 1000; i++) REQUIRE(call_form() != 0);
  return unused;
}

static int yield(void* unused) {
  for (int i = 0; i < 1000; i++) is(form, "thrd_yield") ? thrd_yield() : (void)sched_yield();
  return unused ? 1 : -42;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  scenario = argv[1];
  form = argv[2];
  pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
  pthread_barrier_init(&barrier, NULL, 2);
  sem_init(&semaphore, 0, 1);
  mtx_init(&c11_mutex, mtx_timed);
  cnd_init(&c11_condition);

  if (is(scenario, "free")) {
    set_deadlines(100);
    for (int i = 0; i < 1000; i++) {
      REQUIRE(call_form() == 0);
      release();
    }
  } else if (is(scenario, "yield")) {
    thrd_t thread;
    int result;
    REQUIRE(thrd_create(&thread, yield, NULL) == thrd_success && thrd_join(thread, &result) == thrd_success);
    REQUIRE(yield(NULL) == result);
  } else if (is(scenario, "try")) {
    hold();
    join(start_thread(fail_tries, NULL));
    release();
    REQUIRE(call_form() == 0);
  } else {
    plant_wait();
  }
  return 0;
}
