// Threads do work that depends only on a seed, while the main thread upsets them at random.
// usage: stress SEED FILE. Prints each thread's checksum, then how many blocks of 16 to 32 KiB were allocated
// and their bytes. One seed in three also damages FILE.
// build: -pthread -Wl,-z,now
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "tests/hazards/hooked_calls.h"

enum {
  kWorkers = 3,
  kUpsets = 60,
  kStepsForEachUpset = 30,
  kSlots = 64,
  kLeastBytes = 1 << 14,
  kFewFiles = 20,
  kFileLimit = 200
};
enum { kPokeSignal = SIGUSR1, kSuspendSignal = SIGUSR2, kJumpSignal = SIGURG };

static struct Worker {
  pthread_t thread;
  sem_t turn;
  unsigned random, checksum;
} workers[kWorkers];

static const char* path;
static unsigned chaos;
static int is_near_limit;
static pthread_mutex_t totals_lock = PTHREAD_MUTEX_INITIALIZER;
static long block_count, block_bytes;
static _Atomic(void*) slots[kSlots];
static sem_t suspended, started;
static int resume[2];
static __thread sigjmp_buf escape;
static __thread volatile sig_atomic_t may_jump;

static int random_below(int limit) {
  return rand_r(&chaos) % limit;
}

static void take(sem_t* semaphore) {
  while (sem_wait(semaphore) != 0) REQUIRE(errno == EINTR);
}

static void count_block(size_t bytes) {
  pthread_mutex_lock(&totals_lock);
  block_count++;
  block_bytes += (long)bytes;
  pthread_mutex_unlock(&totals_lock);
}

static void* counted_block(size_t bytes) {
  count_block(bytes);
  return malloc(bytes);
}

static void on_signal(int number) {
  const int saved_errno = errno;
  char byte;
  if (number == kJumpSignal && may_jump) siglongjmp(escape, 1);
  if (number == kPokeSignal) call_system();
  if (number == kSuspendSignal) {
    REQUIRE(sem_post(&suspended) == 0 && read(resume[0], &byte, 1) == 1 && sem_post(&suspended) == 0);
  }
  errno = saved_errno;
}

// A jump leaves only calls that are safe to leave.
static void call_system_until_jump(void) {
  if (sigsetjmp(escape, 1) == 0) {
    may_jump = 1;
    call_system();
  }
  may_jump = 0;
}

static void* work(void* argument) {
  struct Worker* worker = argument;
  for (int step = 0; step < kUpsets * kStepsForEachUpset; step++) {
    if (step % kStepsForEachUpset == 0) take(&worker->turn);
    const unsigned choice = rand_r(&worker->random);
    const size_t bytes = kLeastBytes + choice % kLeastBytes;
    unsigned char* block = memset(counted_block(bytes), (int)choice, bytes);
    if (choice % 4 == 0) call_system_until_jump();
    if (choice % 8 == 1) call_by_path(choice % 1024, call_heap);
    if (choice % 8 == 2) call_locks();
    worker->checksum = worker->checksum * 31 + block[0] + block[bytes - 1];
    free(atomic_exchange(&slots[choice % kSlots], block));
  }
  // It stays, so that every signal finds its thread.
  take(&worker->turn);
  return NULL;
}

static void* await_cancellation(void* is_asynchronous) {
  free(counted_block(kLeastBytes));
  sem_post(&started);
  // Only bare system calls follow.
  if (is_asynchronous != NULL) pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
  for (;;) call_system();
  return NULL;
}

static void linger(void) {
  usleep(random_below(300));
}

static void signal_workers(void) {
  for (int i = 0; i < 8; i++) {
    pthread_kill(workers[random_below(kWorkers)].thread, random_below(2) ? kPokeSignal : kJumpSignal);
    linger();
  }
}

// As a collector does. It uses nothing of libc's that a stopped thread could hold.
static void stop_the_world(void) {
  for (int i = 0; i < kWorkers; i++) pthread_kill(workers[i].thread, kSuspendSignal);
  for (int i = 0; i < kWorkers; i++) take(&suspended);
  call_locks();
  call_system();
  linger();
  for (int i = 0; i < kWorkers; i++) REQUIRE(write(resume[1], "", 1) == 1);
  for (int i = 0; i < kWorkers; i++) take(&suspended);
}

static void cancel_a_thread(void) {
  const pthread_t thread = start_thread(await_cancellation, random_below(2) ? &chaos : NULL);
  take(&started);
  linger();
  pthread_cancel(thread);
  REQUIRE(join(thread) == PTHREAD_CANCELED);
}

static void* work_in_child(void* unused) {
  free(malloc(kLeastBytes));
  return call_everything(unused);
}

static void fork_a_child(void) {
  run_in_child(work_in_child);
  count_block(kLeastBytes);
}

static void exhaust_descriptors(void) {
  int fds[kFileLimit];
  int count = 0;
  while ((fds[count] = dup(STDIN_FILENO)) >= 0) count++;
  // Far from the limit the shim may borrow one, and still have it when they run out (docs/limits.md).
  if (is_near_limit) say("%d descriptors\n", count);
  join(start_thread(call_everything, NULL));
  if (random_below(2)) fork_a_child();
  while (count > 0) close(fds[--count]);
}

static void damage_file(void) {
  static char filler[1 << 16];
  const int way = random_below(5);
  const off_t offset = random_below(sizeof filler);
  const int is_garbage = random_below(2);
  for (size_t i = 0; i < sizeof filler; i++) filler[i] = (char)(is_garbage ? random_below(256) : 0);
  const int fd = open(path, O_WRONLY | O_CREAT, 0600);
  REQUIRE(fd >= 0);
  if (way == 0) unlink(path);
  if (way == 1 || way == 2) REQUIRE(ftruncate(fd, 0) == 0);
  if (way == 3) REQUIRE(ftruncate(fd, offset % kPageBytes) == 0);
  if (way == 2 || way == 4) REQUIRE(write(fd, filler, sizeof filler) == sizeof filler);
  close(fd);
}

int main(int argc, char** argv) {
  static void (*const kUpsetKinds[])(void) = {signal_workers, stop_the_world, cancel_a_thread, fork_a_child,
                                              exhaust_descriptors};
  REQUIRE(argc == 3 && pipe(resume) == 0);
  const unsigned seed = chaos = atoi(argv[1]);
  path = argv[2];
  // Otherwise libc itself borrows a descriptor, to count CPUs or before it shrinks a heap.
  REQUIRE(mallopt(M_ARENA_MAX, 16) && mallopt(M_TRIM_THRESHOLD, INT_MAX));
  REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){kFileLimit, kFileLimit}) == 0);
  is_near_limit = random_below(2);
  for (int fd = 0; is_near_limit && fd < kFileLimit - kFewFiles;) REQUIRE((fd = dup(STDIN_FILENO)) >= 0);
  REQUIRE(sem_init(&suspended, 0, 0) == 0 && sem_init(&started, 0, 0) == 0);
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
  sigfillset(&action.sa_mask);
  sigaction(kPokeSignal, &action, NULL);
  sigaction(kSuspendSignal, &action, NULL);
  sigaction(kJumpSignal, &action, NULL);
  for (int i = 0; i < kWorkers; i++) {
    workers[i].random = rand_r(&chaos);
    REQUIRE(sem_init(&workers[i].turn, 0, 0) == 0);
    workers[i].thread = start_thread(work, &workers[i]);
  }
  const int damage_at = seed % 3 == 0 ? random_below(kUpsets) : -1;
  for (int upset = 0; upset < kUpsets; upset++) {
    for (int i = 0; i < kWorkers; i++) sem_post(&workers[i].turn);
    linger();
    if (upset == damage_at) damage_file();
    kUpsetKinds[random_below(COUNT_OF(kUpsetKinds))]();
  }
  for (int i = 0; i < kWorkers; i++) {
    sem_post(&workers[i].turn);
    join(workers[i].thread);
    say("checksum %u\n", workers[i].checksum);
  }
  say("%ld %ld\n", block_count, block_bytes);
  return 0;
}
