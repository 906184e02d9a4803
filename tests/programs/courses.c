// Programs whose memory and time take a known course. The first argument picks one.
// build: -pthread
#define _GNU_SOURCE
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/programs/sleepers.h"

enum { MB = 1000 * 1000, THREADS = 4 };

static char** arguments;
static pthread_mutex_t busy_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t pool_work = PTHREAD_COND_INITIALIZER;
static atomic_int futex_lock, jobs_posted, idle_tid;
static _Atomic(void*) handed_over[64];

static void sleep_ms(int ms) {
  usleep(ms * 1000);
}

static void burn_ms(int ms) {
  const clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000);
  while (clock() < end) {
    for (volatile int i = 0; i < 20000; i++) {
    }
  }
}

static void* touched(size_t bytes) {
  return memset(malloc(bytes), 1, bytes);
}

static void on_threads(void* (*work)(void*)) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) threads[i] = start_thread(work, NULL);
  for (int i = 0; i < THREADS; i++) join(threads[i]);
}

static void* churn_batches(void* unused) {
  for (int i = 0; i < 20000; i++) {
    void* blocks[200];
    for (int j = 0; j < 200; j++) blocks[j] = malloc(200 + 8 * j);
    for (int j = 0; j < 200; j++) free(blocks[j]);
  }
  return unused;
}

static void* compute(void* unused) {
  burn_ms(300);
  return unused;
}

static void* hold_busy_lock(void* unused) {
  for (int i = 0; i < 25; i++) {
    pthread_mutex_lock(&busy_lock);
    sleep_ms(2);
    pthread_mutex_unlock(&busy_lock);
    sleep_ms(1);
  }
  return unused;
}

static void* hold_futex(void* unused) {
  for (int i = 0; i < 100; i++) {
    while (atomic_exchange(&futex_lock, 1) != 0) syscall(SYS_futex, &futex_lock, FUTEX_WAIT_PRIVATE, 1, NULL);
    usleep(500);
    futex_lock = 0;
    syscall(SYS_futex, &futex_lock, FUTEX_WAKE_PRIVATE, THREADS);
    usleep(100);
  }
  return unused;
}

static void* wait_for_work(void* unused) {
  pthread_mutex_lock(&pool_lock);
  idle_tid = gettid();
  for (;;) pthread_cond_wait(&pool_work, &pool_lock);
  return unused;
}

static void start_idle_worker(void) {
  start_thread(wait_for_work, NULL);
  wait_until_asleep(&idle_tid);
}

// At most 64 blocks are parked, and each thread holds one more.
static void* swap_blocks(void* unused) {
  for (unsigned i = 0;; i++) free(atomic_exchange(&handed_over[i % 64], malloc(10000)));
  return unused;
}

static void say_cpu_seconds(void) {
  say("%f\n", seconds_on(CLOCK_PROCESS_CPUTIME_ID));
}

static void burn_at_exit(void) {
  burn_ms(60);
  say_cpu_seconds();
}

// Prints its CPU time at the end of each phase.
static void phases(void) {
  say_cpu_seconds();
  atexit(burn_at_exit);
  burn_ms(100);
  sleep_ms(200);
  say_cpu_seconds();
}

__attribute__((constructor)) static void burn_before_main(int argc, char** argv) {
  if (argc > 1 && is(argv[1], "phases")) burn_ms(30);
}

static void allocating(void) {
  churn_batches(NULL);
}

static void allocating_threads(void) {
  on_threads(churn_batches);
}

static void locking(void) {
  start_idle_worker();
  on_threads(hold_busy_lock);
}

static void futex_locking(void) {
  on_threads(hold_futex);
}

static void* take_jobs(void* unused) {
  for (int seen = 0; seen < 200; seen = jobs_posted)
    syscall(SYS_futex, &jobs_posted, FUTEX_WAIT_PRIVATE, seen, NULL);
  return unused;
}

static void* post_jobs(void* unused) {
  while (jobs_posted < 200) {
    sleep_ms(1);
    jobs_posted++;
    syscall(SYS_futex, &jobs_posted, FUTEX_WAKE_PRIVATE, THREADS);
  }
  return unused;
}

static void futex_pool(void) {
  const pthread_t poster = start_thread(post_jobs, NULL);
  on_threads(take_jobs);
  join(poster);
}

static void starving(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  on_threads(compute);
}

static void healthy(void) {
  start_idle_worker();
  burn_ms(60);
  sleep_ms(150);
}

static void killed(void) {
  free(malloc(100));
  memset(touched(40 * MB), 2, 40 * MB);
  burn_ms(100);
  raise(SIGKILL);
}

static void killed_at_once(void) {
  if (malloc(MB / 2) != NULL) raise(SIGKILL);
}

static void killed_child(void) {
  if (fork() == 0) killed();
  wait(NULL);
}

static void killed_threads(void) {
  alarm(1);
  on_threads(swap_blocks);
}

static void swapping(void) {
  say("ready\n");
  on_threads(swap_blocks);
}

static void* take_busy_lock(void* unused) {
  say("ready\n");
  pthread_mutex_lock(&busy_lock);
  return unused;
}

static void stuck(void) {
  pthread_mutex_lock(&busy_lock);
  start_thread(take_busy_lock, NULL);
  pthread_exit(NULL);
}

static void exec_chain(void) {
  free(touched(30 * MB));
  burn_ms(150);
  execl(arguments[0], arguments[0], "plateau", NULL);
}

// 20 MB for about half of its life. Prints for how many seconds.
static void plateau(void) {
  const double start = seconds_on(CLOCK_MONOTONIC);
  void* block = touched(20 * MB);
  sleep_ms(200);
  const double held_seconds = seconds_on(CLOCK_MONOTONIC) - start;
  free(block);
  sleep_ms((int)(1000 * held_seconds));
  say("%f\n", held_seconds);
}

// The parent's 30 MB outlive it in a grandchild, which adds 10 MB.
static void daemon_heir(void) {
  int parent_alive[2];
  if (touched(30 * MB) == NULL || pipe(parent_alive) != 0) abort();
  if (fork() != 0) {
    wait(NULL);
    return;
  }
  if (fork() != 0) _exit(0);
  close(parent_alive[1]);
  char byte;
  if (read(parent_alive[0], &byte, 1) != 0) abort();
  free(touched(10 * MB));
}

// Three children, each of which holds 20 MB until all do.
static void overlapping(void) {
  pthread_barrier_t* all = mmap(NULL, sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pthread_barrierattr_t shared;
  pthread_barrierattr_init(&shared);
  pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(all, &shared, 3);
  for (int i = 0; i < 3; i++) {
    if (fork() != 0) continue;
    void* block = touched(20 * MB);
    pthread_barrier_wait(all);
    pthread_barrier_wait(all);
    free(block);
    _exit(0);
  }
  while (wait(NULL) > 0) {
  }
}

static char* mapped(size_t bytes) {
  return memset(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, bytes);
}

static void map_arena(void) {
  mapped(40 * MB);
}

// Keeps 200 MiB, below its own peak, while a short child holds 40 MB. Then gives it back in pieces.
static void brief_child(void) {
  char* kept = mapped(210 << 20);
  munmap(kept + (200 << 20), 10 << 20);
  char* command[] = {arguments[0], "map_arena", NULL};
  pid_t child;
  REQUIRE(posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0 && wait_status_of(child) == 0);
  for (size_t piece = 0; piece < 100; piece++) munmap(kept + (piece << 21), 1 << 21);
}

static void wait_in_handler(int signal) {
  (void)signal;
  struct timespec pause = {0, 200 * 1000 * 1000};
  // NOLINTNEXTLINE(bugprone-signal-handler): a bare system call is safe here
  syscall(SYS_futex, &jobs_posted, FUTEX_WAIT_PRIVATE, 0, &pause);
  futex_lock = 1;
}

static void* wait_for_busy_lock(void* unused) {
  idle_tid = gettid();
  pthread_mutex_lock(&busy_lock);
  return unused;
}

// As a collector stops a thread that is waiting for a lock.
static void nested_wait(void) {
  signal(SIGUSR1, wait_in_handler);
  pthread_mutex_lock(&busy_lock);
  const pthread_t waiter = start_thread(wait_for_busy_lock, NULL);
  wait_until_asleep(&idle_tid);
  pthread_kill(waiter, SIGUSR1);
  while (futex_lock == 0) sleep_ms(1);
  pthread_mutex_unlock(&busy_lock);
  join(waiter);
}

static void* small_blocks[40000];

static void fill_small_blocks(void) {
  for (int i = 0; i < 40000; i++) small_blocks[i] = touched(1000);
}

static void retaining(void) {
  fill_small_blocks();
  for (int i = 0; i < 40000; i++) {
    if (i % 8 != 7) free(small_blocks[i]);
  }
  if (touched(16 * MB) == NULL) abort();
}

static void padded(void) {
  for (int i = 0; i < 5000; i++) REQUIRE(aligned_alloc(4096, 64));
}

// Frees nearly everything as it ends, while the last block keeps the heap from shrinking.
static void tidy(void) {
  fill_small_blocks();
  // Long enough for a sample to fall due at the top.
  sleep_ms(400);
  for (int i = 0; i < 39999; i++) free(small_blocks[i]);
}

static void named(void) {
  pthread_setname_np(pthread_self(), arguments[2]);
  free(malloc(1));
}

int main(int argc, char** argv) {
#define COURSE(name) \
  { #name, name }
  const struct {
    const char* name;
    void (*run)(void);
  } courses[] = {COURSE(phases),         COURSE(allocating),    COURSE(allocating_threads),
                 COURSE(locking),        COURSE(futex_locking), COURSE(starving),
                 COURSE(healthy),        COURSE(killed),        COURSE(killed_child),
                 COURSE(killed_threads), COURSE(swapping),      COURSE(stuck),
                 COURSE(exec_chain),     COURSE(plateau),       COURSE(daemon_heir),
                 COURSE(overlapping),    COURSE(map_arena),     COURSE(retaining),
                 COURSE(tidy),           COURSE(named),         COURSE(futex_pool),
                 COURSE(killed_at_once), COURSE(brief_child),   COURSE(nested_wait),
                 COURSE(padded)};
  arguments = argv;
  for (size_t i = 0; argc > 1 && i < COUNT_OF(courses); i++) {
    if (!is(argv[1], courses[i].name)) continue;
    courses[i].run();
    return 0;
  }
  return 2;
}
