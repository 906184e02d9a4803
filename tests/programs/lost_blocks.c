// Blocks that are lost, by functions named lose_*, among blocks that are held in every way there is.
// Usage: lost_blocks SCENE ENDING
// build: -pthread
#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline)) static

enum { kPageBytes = 4096, kLargeBytes = 300000, kChildCount = 64, kMaxResizers = 12 };

static void* volatile kept[16];
static __thread void* volatile kept_by_thread;
static sem_t started;
static const char* ending;

// So that only the place under test holds a block.
APART void wipe_stack(void) {
  char below[16 << 10];
  explicit_bzero(below, sizeof below);
}

static void* holding(size_t bytes, void* child) {
  void* volatile* block = calloc(1, bytes);
  block[bytes / sizeof *block - 1] = child;
  return (void*)block;
}

static void* start_thread(void* (*routine)(void*), void* argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, routine, argument);
  return (void*)thread;
}

APART void end(void) {
  if (strcmp(ending, "exit") == 0) exit(0);
  if (strcmp(ending, "_exit") == 0) _exit(0);
  if (strcmp(ending, "signal") == 0) raise(SIGTERM);
  if (strcmp(ending, "kill") == 0) raise(SIGKILL);
  if (strcmp(ending, "wait") != 0) return;
  // Any stop of the process would end this with EINTR.
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGUSR1);
  // A parked thread may hold the allocator's lock.
  char line[32];
  if (write(STDOUT_FILENO, line, snprintf(line, sizeof line, "ready %d\n", getpid())) < 0) abort();
  if (syscall(SYS_rt_sigtimedwait, &wanted, NULL, NULL, sizeof(uint64_t)) != SIGUSR1) exit(errno);
}

// ---- Lost

APART void lose_plain(void) {
  for (int i = 0; i < 1000; i++) kept[0] = malloc(100);
  kept[0] = NULL;
}

APART void lose_ring(void) {
  void** first = malloc(48);
  void** last = first;
  for (int i = 1; i < 500; i++) last = *last = malloc(48);
  *last = first;
}

APART void lose_large(void) {
  void** block = malloc(kLargeBytes);
  block[1000] = malloc(72);
}

APART void lose_behind_freed(void) {
  void* volatile* parent = malloc(256);
  parent[20] = malloc(333);
  free((void*)parent);
  // This takes the parent's place, and never overwrites its pointer.
  kept[1] = malloc(256);
}

APART void lose_odd_shapes(void) {
  void* aligned = NULL;
  kept[0] = malloc(0);
  kept[0] = realloc(malloc(10), 5000);
  if (posix_memalign(&aligned, 256, 700) != 0) abort();
  kept[0] = NULL;
}

// glibc's arena points at the chunk after it, and so into its last 8 bytes.
APART void lose_last(void) {
  kept[0] = malloc(100008);
  kept[0] = NULL;
}

static void* lose_in_thread(void* unused) {
  void* volatile local = malloc(111);
  kept_by_thread = malloc(222);
  return local == NULL ? unused : malloc(444);
}

APART void lose_by_joining(void) {
  pthread_join((pthread_t)start_thread(lose_in_thread, NULL), NULL);
}

// ---- Held

static void* hold_on_stack(void* unused) {
  void* volatile local = holding(64, calloc(1, 10));
  kept_by_thread = calloc(1, 20);
  wipe_stack();
  sem_post(&started);
  while (local != NULL) pause();
  return unused;
}

static void* hold_in_register(void* unused) {
  void* block = calloc(1, 30);
  wipe_stack();
  sem_post(&started);
  for (;;) {
    __asm__ volatile("" : "+r"(block));
    usleep(1000);
  }
  return unused;
}

static void** map_page(int flags) {
  return mmap(NULL, kPageBytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
}

APART void hold_plainly(void) {
  kept[2] = holding(kLargeBytes, holding(24, malloc(0)));
  // NOLINTNEXTLINE(bugprone-misplaced-pointer-arithmetic-in-alloc): only its last byte is pointed to
  kept[3] = (char*)calloc(1, 1000) + 999;
  kept_by_thread = calloc(1, 40);
  pthread_key_t key;
  pthread_key_create(&key, NULL);
  pthread_setspecific(key, calloc(1, 50));
  *map_page(MAP_PRIVATE) = calloc(1, 60);
  *map_page(MAP_SHARED) = calloc(1, 70);
  putenv(strdup("PATH=/nowhere"));
  start_thread(hold_on_stack, NULL);
  start_thread(hold_in_register, NULL);
  sem_wait(&started);
  sem_wait(&started);
}

// Valgrind takes these for lost.
APART void hold_slyly(void) {
  kept[4] = (void*)((uintptr_t)malloc(80) | (uintptr_t)0xfff9 << 48);
  void** roomy = kept[5] = malloc(130);
  roomy[malloc_usable_size(roomy) / sizeof *roomy - 1] = malloc(90);
  void** hidden = map_page(MAP_PRIVATE);
  *hidden = malloc(110);
  mprotect(hidden, kPageBytes, PROT_NONE);
  *(void**)sbrk(64) = malloc(120);
  int ends[2];
  struct epoll_event event = {EPOLLIN, {.ptr = malloc(140)}};
  if (pipe(ends) != 0 || epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, ends[0], &event) != 0) abort();
}

// Leaves the allocator's lists and free memory full of addresses that will be used again.
APART void churn(void) {
  enum { kCount = 20000 };
  void** blocks = malloc(kCount * sizeof *blocks);
  for (int i = 0; i < kCount; i++) blocks[i] = holding(i % 2 == 0 ? 48 : 104, i == 0 ? NULL : blocks[i - 1]);
  for (int i = 0; i < kCount; i++) free(blocks[i]);
  free(blocks);
}

static void known(void) {
  hold_plainly();
  lose_plain();
  lose_ring();
  lose_large();
  lose_behind_freed();
  lose_odd_shapes();
  lose_by_joining();
  lose_last();
}

// ---- In motion

static pthread_barrier_t all_started;

static void* resize_for_ever(void* limit) {
  void** array = malloc(kChildCount * sizeof *array);
  for (int i = 0; i < kChildCount; i++) array[i] = malloc(40);
  pthread_barrier_wait(&all_started);
  for (unsigned seed = 1;;) {
    void* obstacle = malloc(1 + rand_r(&seed) % 2000);
    array = realloc(array, kChildCount * sizeof *array + rand_r(&seed) % (uintptr_t)limit);
    free(obstacle);
  }
  return NULL;
}

static void* free_argument(void* argument) {
  free(argument);
  return NULL;
}

static void* spawn_for_ever(void* unused) {
  for (;;) pthread_join((pthread_t)start_thread(free_argument, malloc(150)), NULL);
  return unused;
}

static void park(int unused) {
  (void)unused;
  sem_post(&started);
  for (;;) pause();
}

// With `parks`, each thread then stays wherever a signal finds it, which is mostly in a realloc.
static void keep_resizing(int resizer_count, int parks) {
  pthread_t threads[1 + kMaxResizers];
  pthread_barrier_init(&all_started, NULL, 1 + resizer_count);
  for (int i = 0; i < resizer_count; i++)
    pthread_create(&threads[i], NULL, resize_for_ever, (void*)((uintptr_t)500 << 6 * (i % 3)));
  pthread_create(&threads[resizer_count], NULL, spawn_for_ever, NULL);
  pthread_barrier_wait(&all_started);
  if (!parks) return;
  signal(SIGUSR2, park);
  usleep(100000);
  for (int i = 0; i <= resizer_count; i++) pthread_kill(threads[i], SIGUSR2);
  for (int i = 0; i <= resizer_count; i++) sem_wait(&started);
}

// ---- Other stacks and other processes

static ucontext_t coroutine, suspended;

APART void suspend_holding(void) {
  void* volatile local = malloc(160);
  wipe_stack();
  swapcontext(&suspended, &coroutine);
  free(local);
}

static void end_in_local_array(void) {
  char stack[64 << 10];
  getcontext(&coroutine);
  coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  makecontext(&coroutine, end, 0);
  suspend_holding();
}

APART void lose_in_child(void) {
  kept[0] = malloc(777);
  kept[0] = kept[2] = NULL;
}

static void family(void) {
  hold_plainly();
  lose_plain();
  for (int i = 0; i < 3; i++) {
    if (fork() == 0) {
      lose_in_child();
      wipe_stack();
      exit(0);
    }
    wait(NULL);
  }
}

static void* exec_known(void* program) {
  execl(program, program, "known", ending, NULL);
  abort();
}

static void exec_from_thread(char* program) {
  hold_plainly();
  pthread_join((pthread_t)start_thread(exec_known, program), NULL);
}

static void* outlive(void* main_thread) {
  pthread_join((pthread_t)main_thread, NULL);
  lose_plain();
  wipe_stack();
  end();
  return NULL;
}

static void end_main_thread_first(void) {
  start_thread(outlive, (void*)pthread_self());
  pthread_exit(NULL);
}

int main(int count, char** arguments) {
  if (count != 3) return 2;
  const char* scene = arguments[1];
  ending = arguments[2];
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR1);
  sigprocmask(SIG_BLOCK, &blocked, NULL);
  sem_init(&started, 0, 0);
  if (strcmp(scene, "reused") == 0) churn();
  if (strcmp(scene, "known") == 0 || strcmp(scene, "reused") == 0) known();
  if (strcmp(scene, "sly") == 0) hold_slyly();
  if (strcmp(scene, "busy") == 0) keep_resizing(1, 0);
  if (strcmp(scene, "parked") == 0) keep_resizing(kMaxResizers, 1);
  if (strcmp(scene, "coroutine") == 0) end_in_local_array();
  if (strcmp(scene, "family") == 0) family();
  if (strcmp(scene, "exec") == 0) exec_from_thread(arguments[0]);
  if (strcmp(scene, "headless") == 0) end_main_thread_first();
  // After main returns, its stale frames must not count even if they are left as they are.
  if (strcmp(ending, "return") != 0) wipe_stack();
  end();
  return 0;
}
