// Usage: any_libc SCENARIO [ARGUMENT]
// Known answers, in calls that every libc has. Only the plugin is linked with libpthread.
// plugin: yes
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <linux/futex.h>
#include <sys/syscall.h>

#include "tests/programs/ledger.h"
#include "tests/programs/sleepers.h"

#ifdef PLUGIN

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t waiter_tid;
void* volatile plugin_block;

static void* wait_at_gate(void* argument) {
  plugin_block = malloc(3000000);
  waiter_tid = (pid_t)syscall(SYS_gettid);
  pthread_mutex_lock(&gate);
  pthread_mutex_unlock(&gate);
  return argument;
}

// One contended lock and one wait on a futex, in two threads.
void plugin_run(void) {
  pthread_mutex_lock(&gate);
  const pthread_t waiter = start_thread(wait_at_gate, NULL);
  wait_until_asleep(&waiter_tid);
  pthread_mutex_unlock(&gate);
  join(waiter);
  int word = 0;
  syscall(SYS_futex, &word, FUTEX_WAIT, 0, &(struct timespec){0, 1000000});
}

#else

static void heap(void) {
  static const size_t kSizes[] = {1, 24, 25, 1000, 4097, 131071, 131072, 3000001};
  for (size_t i = 0; i < COUNT_OF(kSizes); i++) {
    const size_t size = kSizes[i];
    void* aligned = NULL;
    REQUIRE(posix_memalign(&aligned, 64, size) == 0);
    free(freeing(allocated(aligned, size)));
    free(freeing(allocated(calloc(size, 1), size)));
    free(freeing(allocated(memalign(256, size), size)));
    free(freeing(allocated(strdup("through libc"), sizeof "through libc")));
    struct block kept = allocated(malloc(size), size);
    RESIZE(kept, 3 * size, realloc(kept.address, 3 * size));
  }
}

static void* volatile kept_block;

__attribute__((noinline)) static void inner(void) {
  kept_block = malloc(5000000);
}

__attribute__((noinline)) static void outer(void) {
  inner();
  kept_block = NULL;
}

// Some libcs have each of these, and the shim has a hook for it.
// clang-format off
#define OPTIONAL_CALLS(X) \
  X(close_range) X(closefrom) X(_Fork) X(execveat) X(pidfd_spawn) X(reallocarray) X(pvalloc) X(dlmopen) \
  X(pthread_cond_clockwait) X(sem_clockwait) X(thrd_create) X(pthread_barrier_wait) X(__libc_malloc)
// clang-format on

static void look_for_calls(void) {
#define LOOK(name)                                                    \
  extern void weak_##name(void) __asm__(#name) __attribute__((weak)); \
  say("%s: %d %d\n", #name, weak_##name != NULL, dlsym(RTLD_DEFAULT, #name) != NULL);
  OPTIONAL_CALLS(LOOK)
}

static void* leave_early(void* argument) {
  churn_a_megabyte(argument);
  exit(0);
}

int main(int argc, char** argv) {
  REQUIRE(argc > 1);
  if (is(argv[1], "heap")) heap();
  if (is(argv[1], "look")) look_for_calls();
  if (is(argv[1], "fork")) run_in_child(leave_early);
  if (is(argv[1], "futex")) syscall(SYS_futex, &argc, FUTEX_WAIT, argc, &(struct timespec){0, 1000000});
  if (is(argv[1], "exec")) execv(argv[2], argv + 2);
  if (is(argv[1], "status")) return 7;
  if (is(argv[1], "plugin")) {
    outer();
    void* plugin = dlopen(argv[2], RTLD_NOW);
    if (plugin == NULL) errx(1, "%s", dlerror());
    ((void (*)(void))dlsym(plugin, "plugin_run"))();
  }
  print_ledger();
  return 0;
}

#endif
