// A master with 96 MiB and four forked workers. Prints the sum of their PSS once all are idle, and "ready".
// usage: worker_pool KIND [stay]
//   idle        the workers touch nothing
//   rewrite     each overwrites 16 MiB of the master's heap
//   map         each maps 16 MiB of its own, through a wrapper with two callers
//   shared      the master's memory is a shared mapping, which each reads
//   stacks      no workers, but four threads that each use 4 MiB of stack
// With `stay`, 20 children first leak 5 MB each and end, and the pool runs until it is killed.
// build: -pthread
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/programs/common.h"

enum { WORKERS = 4, MIB = 1 << 20, MASTER_BYTES = 96 * MIB, WORKER_BYTES = 16 * MIB };

static char* volatile kept;
static pthread_barrier_t all_deep;

__attribute__((noinline)) static void* map_pages(size_t bytes, int flags) {
  return memset(mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0), 1, bytes);
}

__attribute__((noinline)) static void map_index(void) {
  kept = map_pages(WORKER_BYTES / 4, MAP_PRIVATE);
}

__attribute__((noinline)) static void map_buffers(void) {
  kept = map_pages(WORKER_BYTES / 4 * 3, MAP_PRIVATE);
}

__attribute__((noinline)) static void ended_request(void) {
  kept = malloc(5000000);
}

static void wait_to_read(int fd, int timeout_ms) {
  struct pollfd wanted[1] = {{fd, POLLIN, 0}};
  REQUIRE(poll(wanted, 1, timeout_ms) >= 0);
}

static long pss_bytes(pid_t pid) {
  char text[4096] = {0};
  snprintf(text, sizeof text, "/proc/%d/smaps_rollup", pid);
  const int fd = open(text, O_RDONLY);
  REQUIRE(read(fd, text, sizeof text - 1) > 0);
  close(fd);
  return 1024 * atol(strstr(text, "\nPss:") + strlen("\nPss:"));
}

static void* go_deep(void* unused) {
  volatile char frame[4 * MIB];
  for (size_t i = 0; i < sizeof frame; i += 1024) frame[i] = 1;
  pthread_barrier_wait(&all_deep);
  pthread_barrier_wait(&all_deep);
  return unused;
}

static int use_stacks(void) {
  pthread_t thread;
  pthread_barrier_init(&all_deep, NULL, WORKERS + 1);
  for (int i = 0; i < WORKERS; i++) REQUIRE(pthread_create(&thread, NULL, go_deep, NULL) == 0);
  pthread_barrier_wait(&all_deep);
  for (int i = 0; i < 10; i++) wait_to_read(-1, 20);
  return 0;
}

static void work(const char* kind, char* memory, int number) {
  if (strcmp(kind, "rewrite") == 0) memset(memory + (size_t)number * WORKER_BYTES, 2, WORKER_BYTES);
  if (strcmp(kind, "map") == 0) {
    map_index();
    map_buffers();
  }
  for (int i = 0; strcmp(kind, "shared") == 0 && i < MASTER_BYTES; i += 4096)
    (void)((volatile char*)memory)[i];
}

int main(int argc, char** argv) {
  if (strcmp(argv[1], "stacks") == 0) return use_stacks();
  for (int i = 0; argc > 2 && i < 20; i++) {
    if (fork() == 0) {
      ended_request();
      _exit(0);
    }
    wait(NULL);
  }
  char* memory = kept = strcmp(argv[1], "shared") == 0 ? map_pages(MASTER_BYTES, MAP_SHARED)
                                                       : memset(malloc(MASTER_BYTES), 1, MASTER_BYTES);
  int ready[2], stop[2];
  pid_t workers[WORKERS];
  REQUIRE(pipe(ready) == 0 && pipe(stop) == 0);
  for (int i = 0; i < WORKERS; i++) {
    if ((workers[i] = fork()) != 0) continue;
    close(stop[1]);
    work(argv[1], memory, i);
    for (int turn = 0; turn < 5; turn++) wait_to_read(-1, 30);
    close(ready[1]);
    wait_to_read(stop[0], -1);
    _exit(0);
  }
  close(ready[1]);
  wait_to_read(ready[0], -1);
  long sum_bytes = pss_bytes(getpid());
  for (int i = 0; i < WORKERS; i++) sum_bytes += pss_bytes(workers[i]);
  say("%ld ready\n", sum_bytes);
  if (argc > 2) wait_to_read(-1, -1);
  close(stop[1]);
  while (wait(NULL) > 0) continue;
  return 0;
}
