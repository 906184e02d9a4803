// Sites whose figures are known at each moment, and for each thread. The first argument picks the scene.
// build: -pthread -fno-optimize-sibling-calls
#define _GNU_SOURCE
#include <ucontext.h>

#include "tests/programs/common.h"

#define SITE __attribute__((noinline))

enum { kBlocks = 40000 };
static void* volatile sink;
static void* blocks[kBlocks];

SITE static void load(void) {
  for (int i = 0; i < kBlocks; i++) blocks[i] = malloc(500);
}

SITE static void index_all(void) {
  for (int i = 0; i < kBlocks; i++) blocks[i] = malloc(1000);
}

SITE static void answer(void) {
  for (int i = 0; i < kBlocks; i++) sink = malloc(250);
}

// Prints the Unix time of the middle of a pause.
static void hold_still(void) {
  const double start = seconds_on(CLOCK_REALTIME);
  usleep(300000);
  say("%.3f\n", (start + seconds_on(CLOCK_REALTIME)) / 2);
}

// 20 MB in load(), then 40 MB in index_all(), then 10 MB in answer(), each alone.
static void phases(void) {
  void (*const steps[])(void) = {load, index_all};
  for (size_t step = 0; step < COUNT_OF(steps); step++) {
    steps[step]();
    hold_still();
    for (int i = 0; i < kBlocks; i++) free(blocks[i]);
  }
  answer();
  hold_still();
}

static pthread_barrier_t all_started;

// Thread N keeps N times 10 MB, all from one stack.
SITE static void* keep(void* number) {
  char name[16];
  snprintf(name, sizeof name, (long)number < 3 ? "worker-%ld" : "other-%ld", (long)number);
  pthread_setname_np(pthread_self(), name);
  pthread_barrier_wait(&all_started);
  for (long i = 0; i < 10000 * (long)number; i++) sink = malloc(1000);
  return NULL;
}

static void threads(void) {
  pthread_t started[3];
  pthread_barrier_init(&all_started, NULL, COUNT_OF(started));
  for (size_t i = 0; i < COUNT_OF(started); i++) started[i] = start_thread(keep, (void*)(i + 1));
  for (size_t i = 0; i < COUNT_OF(started); i++) join(started[i]);
}

// Each path is a stack of its own.
static void descend(unsigned path, int depth, size_t bytes, void** kept);
SITE static void go_left(unsigned path, int depth, size_t bytes, void** kept) {
  descend(path, depth, bytes, kept);
}
SITE static void go_right(unsigned path, int depth, size_t bytes, void** kept) {
  descend(path, depth, bytes, kept);
  sink = NULL;
}
SITE static void descend(unsigned path, int depth, size_t bytes, void** kept) {
  if (depth == 0) {
    *kept = malloc(bytes);
  } else if (path & 1) {
    go_left(path >> 1, depth - 1, bytes, kept);
  } else {
    go_right(path >> 1, depth - 1, bytes, kept);
  }
}

// 64 stacks each keep 768,000 bytes, in blocks of four sizes.
static void even_sites(void) {
  for (int round = 0; round < 4000; round++) {
    for (unsigned path = 0; path < 64; path++) {
      const int spacing = 1 << path % 4;
      if (round % spacing == 0) descend(path, 6, 192 * (size_t)spacing, blocks);
    }
  }
}

// Every thread takes the same 4,096 new stacks at once, and frees blocks that another thread allocated.
static void* race(void* argument) {
  pthread_barrier_wait(&all_started);
  for (unsigned path = 0; path < 3 * 4096; path++) {
    void* block = NULL;
    descend(path, 12, 100, &block);
    free(__atomic_exchange_n(&blocks[path % 4096], block, __ATOMIC_ACQ_REL));
  }
  return argument;
}

static void racing_threads(void) {
  pthread_t started[4];
  pthread_barrier_init(&all_started, NULL, COUNT_OF(started));
  for (size_t i = 0; i < COUNT_OF(started); i++) started[i] = start_thread(race, NULL);
  for (size_t i = 0; i < COUNT_OF(started); i++) join(started[i]);
}

// Its frame spans several pages.
SITE static void on_coroutine(void) {
  volatile char room[20000];
  room[0] = 0;
  descend(1, 1, 5000000 + (size_t)room[0], blocks);
}

static void coroutine(void) {
  static char stack[65536];
  static ucontext_t caller, callee;
  REQUIRE(getcontext(&callee) == 0);
  callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  callee.uc_link = &caller;
  makecontext(&callee, on_coroutine, 0);
  REQUIRE(swapcontext(&caller, &callee) == 0);
}

SITE static void small_part(void) {
  sink = malloc(100);
}

SITE static void large_part(void) {
  sink = malloc(300);
}

// 400,000 bytes in a millisecond or so, three quarters of them in large_part().
static void brief(void) {
  for (int i = 0; i < 1000; i++) {
    small_part();
    large_part();
  }
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  if (is(argv[1], "phases")) phases();
  if (is(argv[1], "threads")) threads();
  if (is(argv[1], "even_sites")) even_sites();
  if (is(argv[1], "racing_threads")) racing_threads();
  if (is(argv[1], "coroutine")) coroutine();
  if (is(argv[1], "brief")) brief();
  return 0;
}
