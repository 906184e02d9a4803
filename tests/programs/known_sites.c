// Call sites whose figures are known. The first argument picks the scene.
// build: -pthread -fno-optimize-sibling-calls
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE __attribute__((noinline))

static void* volatile sink;
static void* volatile kept[1000];

// 1,000,000 bytes at the peak and none at the end.
SITE static void hold(void) {
  for (int i = 0; i < 1000; i++) kept[i] = malloc(1000);
}

// 30,000 bytes that are never freed.
SITE static void leak(void) {
  for (int i = 0; i < 10; i++) sink = calloc(30, 100);
}

// 5,000 calls for 8,000,000 bytes, each freed at once.
SITE static void churn(void) {
  for (int i = 0; i < 5000; i++) free(sink = malloc(1600));
}

SITE static void* pool_take(size_t bytes) {
  return malloc(bytes);
}

SITE static void* xmalloc(size_t bytes) {
  return malloc(bytes);
}

SITE static void use_pool(void) {
  sink = pool_take(200000);
}

SITE static void use_xmalloc(void) {
  sink = xmalloc(100000);
}

SITE static void exact(void) {
  churn();
  leak();
  use_pool();
  use_xmalloc();
  hold();
  for (int i = 0; i < 1000; i++) free(kept[i]);
}

SITE static void tiny(void) {
  sink = malloc(24);
}

SITE static void medium(void) {
  sink = malloc(700);
}

SITE static void passing(void) {
  free(sink = malloc(3000));
}

// The pattern repeats, which would fool a sampler with a fixed stride.
static void mixed(void) {
  for (int round = 0; round < 20000; round++) {
    for (int i = 0; i < 10; i++) tiny();
    medium();
    passing();
  }
}

// The peak, 59.3% of it in medium(), is mostly a refill that follows heavy churn.
static void refilled(void) {
  enum { kRounds = 20000 };
  static void* first[kRounds];
  for (int i = 0; i < kRounds; i++) first[i] = malloc(1000);
  for (int i = 0; i < kRounds; i++) free(first[i]);
  for (int i = 0; i < 100000; i++) passing();
  for (int round = 0; round < kRounds; round++) {
    for (int i = 0; i < 20; i++) tiny();
    medium();
  }
}

// Frames that are found by the frame pointer, by an expression, and through a signal's.
SITE static void variable_frame(int bytes) {
  volatile char room[bytes];
  room[0] = 0;
  free(sink = malloc(1000 + room[0]));
}

SITE static void realigned_frame(int bytes) {
  _Alignas(128) volatile char fixed[128];
  volatile char room[bytes];
  fixed[0] = room[0] = 0;
  variable_frame(bytes + fixed[0] + room[0]);
}

SITE static void handler(int number) {
  variable_frame(number);
}

SITE static void odd_frames(int bytes) {
  volatile char room[bytes];
  room[0] = 0;
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL);
  for (int i = 0; i < 1000; i++) {
    variable_frame(bytes + i % 3 * 16 + room[0]);
    realigned_frame(bytes);
    raise(SIGUSR1);
  }
}

// Two stacks that are often as deep as each other, where one's old return addresses lie in the other's
// frames.
SITE static void thin_caller(int bytes) {
  variable_frame(bytes);
}

SITE static void wide_caller(int bytes) {
  char room[256];
  sink = room;
  variable_frame(bytes);
}

static void lookalikes(void) {
  static void (*volatile callers[])(int) = {thin_caller, wide_caller};
  static int sizes[200000];
  for (int i = 0; i < 200000; i++) sizes[i] = rand() % 512;
  for (int i = 0; i < 200000; i++) {
    callers[i % 2](16 + sizes[i]);
  }
}

// A small leak, after large blocks have come and gone.
static void after_large(void) {
  for (int i = 0; i < 5000; i++) free(sink = malloc(200 << 20));
  for (int i = 0; i < 5000; i++) medium();
}

// 8,000,000 bytes at the peak, after 500,000 calls.
SITE static void append(void) {
  char* text = NULL;
  for (size_t bytes = 16; bytes <= 8000000; bytes += 16) text = realloc(text, bytes);
  free(text);
}

// Each path is a stack of its own.
SITE static void go_left(unsigned path, int depth);
SITE static void go_right(unsigned path, int depth);
__attribute__((always_inline)) static inline void descend(unsigned path, int depth) {
  if (depth == 0) {
    sink = malloc(16);
  } else if (path & 1) {
    go_left(path >> 1, depth - 1);
  } else {
    go_right(path >> 1, depth - 1);
  }
}
SITE static void go_left(unsigned path, int depth) {
  descend(path, depth);
}
SITE static void go_right(unsigned path, int depth) {
  descend(path, depth);
  sink = NULL;
}

SITE static void early_child(void) {
  sink = malloc(3000000);
}

SITE static void worker(void) {
  sink = malloc(4000000);
}

// One child comes and goes; then two hold their memory at the same time.
static void tree(void) {
  if (fork() == 0) {
    early_child();
    _exit(0);
  }
  wait(NULL);
  int ready[2];
  int leave[2];
  char byte = 0;
  if (pipe(ready) != 0 || pipe(leave) != 0) exit(1);
  for (int i = 0; i < 2; i++) {
    if (fork() == 0) {
      close(leave[1]);
      worker();
      _exit(write(ready[1], &byte, 1) != 1 || read(leave[0], &byte, 1) != 0);
    }
    if (read(ready[0], &byte, 1) != 1) exit(1);
  }
  usleep(20000);
  close(leave[1]);
  while (wait(NULL) > 0) continue;
}

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;

SITE static void* wait_at_gate(void* name) {
  pthread_setname_np(pthread_self(), name);
  pthread_mutex_lock(&gate);
  pthread_mutex_unlock(&gate);
  return NULL;
}

// A thread of the given name waits for a lock.
SITE static void contend(char* name) {
  pthread_t thread;
  pthread_mutex_lock(&gate);
  pthread_create(&thread, NULL, wait_at_gate, name);
  exact();
  // glibc sets the word to 2 once a thread waits.
  while (__atomic_load_n(&gate.__data.__lock, __ATOMIC_RELAXED) != 2) usleep(1000);
  usleep(20000);
  pthread_mutex_unlock(&gate);
  pthread_join(thread, NULL);
}

int main(int argc, char** argv) {
  const char* scene = argc > 1 ? argv[1] : "";
  if (strcmp(scene, "exact") == 0) exact();
  if (strcmp(scene, "mixed") == 0) mixed();
  if (strcmp(scene, "refilled") == 0) refilled();
  if (strcmp(scene, "odd_frames") == 0) odd_frames(argc * 20);
  if (strcmp(scene, "lookalikes") == 0) lookalikes();
  if (strcmp(scene, "after_large") == 0) after_large();
  if (strcmp(scene, "append") == 0) append();
  if (strcmp(scene, "tree") == 0) tree();
  if (strcmp(scene, "contend") == 0) contend(argv[2]);
  if (strcmp(scene, "hold") == 0) sink = malloc(strtoul(argv[2], NULL, 10));
  if (strcmp(scene, "branching") == 0) {
    for (unsigned path = 0; path < 100000; path++) descend(path, 17);
  }
  return 0;
}
