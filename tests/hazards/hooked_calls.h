// One harmless use of each kind of hooked call. None of them blocks.
#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/syscall.h>

#include "tests/programs/common.h"

enum { kPageBytes = 4096, kMappedBytes = 1 << 16, kLargeBytes = 300000 };

static inline void* map_anywhere(size_t bytes, int protection) {
  void* start = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(start != MAP_FAILED);
  return start;
}

static inline void call_mappings(void) {
  char* start = map_anywhere(kMappedBytes, PROT_NONE);
  REQUIRE(mprotect(start, kMappedBytes, PROT_READ | PROT_WRITE) == 0);
  start = mremap(start, kMappedBytes, kPageBytes, 0);
  REQUIRE(madvise(start, kPageBytes, MADV_DONTNEED) == 0 && munmap(start, kPageBytes) == 0);
}

static inline void call_polls(void) {
  const struct timespec at_once = {0, 0};
  struct epoll_event event;
  poll(NULL, 0, 0);
  ppoll(NULL, 0, &at_once, NULL);
  select(0, NULL, NULL, NULL, &(struct timeval){0, 0});
  pselect(0, NULL, NULL, NULL, &at_once, NULL);
  epoll_wait(-1, &event, 1, 1);
}

static inline void call_descriptors(void) {
  char byte;
  REQUIRE(read(-1, &byte, 1) == -1 && close(-1) == -1 && dup2(STDIN_FILENO, STDIN_FILENO) == STDIN_FILENO);
}

static inline void call_waits(void) {
  int status;
  REQUIRE(waitpid(1, &status, WNOHANG) == -1 && wait4(1, &status, WNOHANG, NULL) == -1);
}

static inline void call_signals(void) {
  REQUIRE(kill(getpid(), 0) == 0 && sigaction(SIGBUS, NULL, &(struct sigaction){.sa_flags = 0}) == 0);
  REQUIRE(sigprocmask(SIG_BLOCK, NULL, &(sigset_t){{0}}) == 0);
}

static inline void call_limits(void) {
  struct rlimit limit;
  REQUIRE(getrlimit(RLIMIT_FSIZE, &limit) == 0 && setrlimit(RLIMIT_FSIZE, &limit) == 0);
  REQUIRE(prctl(PR_SET_NAME, "worker") == 0);
}

static inline void call_exec(void) {
  REQUIRE(execve("", (char*[]){"missing", NULL}, environ) == -1);
}

// The word does not hold the value, so the kernel returns at once.
static inline void call_futex(void) {
  static int word;
  REQUIRE(syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, 1, NULL, NULL, ~0U) == -1);
}

// In libc these are bare system calls, so a thread may leave them at any instruction.
static void (*const kSystemCalls[])(void) = {call_mappings, call_polls,  call_descriptors, call_waits,
                                             call_signals,  call_limits, call_exec,        call_futex};

static inline void call_system(void) {
  for (size_t i = 0; i < COUNT_OF(kSystemCalls); i++) kSystemCalls[i]();
}

// Allocates more than kLargeBytes.
static inline void call_heap(void) {
  churn(20);
  free(realloc(calloc(1, 100), kLargeBytes));
  free(aligned_alloc(64, 640));
}

static inline void call_locks(void) {
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
  pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
  const struct timespec past = {0, 0};
  sem_t semaphore;
  REQUIRE(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_timedlock(&mutex, &past) != 0);
  REQUIRE(pthread_cond_timedwait(&condition, &mutex, &past) != 0 && pthread_mutex_unlock(&mutex) == 0);
  REQUIRE(pthread_rwlock_wrlock(&rwlock) == 0 && pthread_rwlock_unlock(&rwlock) == 0);
  REQUIRE(sem_init(&semaphore, 0, 1) == 0 && sem_wait(&semaphore) == 0);
}

// Calls `leaf` under a stack of its own for each path, so that the trace must keep growing.
__attribute__((noinline, unused)) static void call_by_path(unsigned path, void (*leaf)(void)) {
  // NOLINTBEGIN(bugprone-branch-clone): the return addresses differ
  if (path <= 1) {
    leaf();
  } else if (path % 2 == 0) {
    call_by_path(path / 2, leaf);
    __asm__ volatile("nop");
  } else {
    call_by_path(path / 2, leaf);
    __asm__ volatile("nop; nop");
  }
  // NOLINTEND(bugprone-branch-clone)
}

static inline void* call_everything(void* argument) {
  call_heap();
  call_locks();
  call_system();
  return argument;
}
