// Usage: longest_hook small-heap|large-heap|sparse|mappings
// Grows in that way, works for a while and exits. The file slow-calls gets "HOOK NUMBER NANOSECONDS" for each
// call that took much CPU time. Every run makes the same calls, so a native one shows the allocator's and the
// kernel's part in each.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { kPage = 4096, kMiB = 1 << 20, kSlowNanoseconds = 30000, kMostSlowCalls = 1 << 23 };
enum { kHeapMiB = 4096, kSparseGiB = 1024, kMappings = 50000, kRounds = 300 };

static struct {
  long exit_began_ns, slow_count;
  struct SlowCall {
    const char* hook;
    long number, nanoseconds;
  } slow[kMostSlowCalls];
} * shared;

static long call_count;

static long nanoseconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void note(const char* hook, long nanoseconds) {
  call_count++;
  if (nanoseconds < kSlowNanoseconds) return;
  if (shared->slow_count == kMostSlowCalls) abort();
  shared->slow[shared->slow_count++] = (struct SlowCall){hook, call_count, nanoseconds};
}

#define TIMED(hook, statement)                                    \
  do {                                                            \
    const long before = nanoseconds_on(CLOCK_THREAD_CPUTIME_ID);  \
    statement;                                                    \
    note(hook, nanoseconds_on(CLOCK_THREAD_CPUTIME_ID) - before); \
  } while (0)

static void* touched_block(size_t bytes) {
  void* block;
  TIMED("malloc", block = malloc(bytes));
  return memset(block, 1, bytes);
}

// Neighbours that differ in protection stay separate mappings in the kernel.
static char* mapping(size_t bytes, int protection) {
  char* start;
  TIMED("mmap", start = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (start == MAP_FAILED) abort();
  if (protection & PROT_WRITE) start[0] = 1;
  return start;
}

static void grow(const char* shape) {
  if (strcmp(shape, "sparse") == 0) {
    for (int i = 0; i < kSparseGiB; i++) mapping(1024L * kMiB, PROT_READ | PROT_WRITE);
  } else if (strcmp(shape, "mappings") == 0) {
    for (int i = 0; i < kMappings; i++) mapping(4L * kPage, i % 2 ? PROT_READ : PROT_READ | PROT_WRITE);
  } else {
    const size_t bytes = strcmp(shape, "small-heap") == 0 ? 1000 : 256 * 1024;
    for (size_t held = 0; held < (size_t)kHeapMiB * kMiB; held += bytes) touched_block(bytes);
  }
}

static void work(void) {
  for (int round = 0; round < kRounds; round++) {
    // This one is kept, so the peak goes on rising.
    touched_block(kMiB / 4);
    for (size_t bytes = 16; bytes < kMiB; bytes *= 8) {
      void* block = touched_block(bytes);
      TIMED("realloc", block = realloc(block, 2 * bytes));
      TIMED("free", free(block));
    }
    char* start = mapping(4L * kMiB, PROT_READ | PROT_WRITE);
    TIMED("mprotect", mprotect(start, kPage, PROT_NONE));
    TIMED("munmap", munmap(start, 4L * kMiB));
    TIMED("sleep", usleep(3000));
  }
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t child = fork();
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0 || raise(SIGSTOP) != 0) abort();
    grow(argv[1]);
    work();
    shared->exit_began_ns = nanoseconds_on(CLOCK_PROCESS_CPUTIME_ID);
    exit(0);
  }
  // The child stops as it exits, before the kernel takes its memory apart.
  int status;
  clockid_t child_clock;
  waitpid(child, &status, 0);
  ptrace(PTRACE_SETOPTIONS, child, NULL, PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL);
  ptrace(PTRACE_CONT, child, NULL, NULL);
  waitpid(child, &status, 0);
  if (shared->exit_began_ns == 0 || clock_getcpuclockid(child, &child_clock) != 0) return 1;
  note("exit", nanoseconds_on(child_clock) - shared->exit_began_ns);
  ptrace(PTRACE_CONT, child, NULL, NULL);
  waitpid(child, &status, 0);

  FILE* output = fopen("slow-calls", "w");
  for (const struct SlowCall* call = shared->slow; call < shared->slow + shared->slow_count; call++)
    fprintf(output, "%s %ld %ld\n", call->hook, call->number, call->nanoseconds);
  return fclose(output) != 0;
}
