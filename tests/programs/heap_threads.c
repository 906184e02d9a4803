// build: -pthread
// Usage: heap_threads SCENARIO BLOCKS [THREADS]
// Each of four threads, or of THREADS short ones, allocates BLOCKS blocks of 1000 bytes.
#define _GNU_SOURCE
#include "tests/programs/common.h"

enum { kThreads = 4, kMostBlocks = 10000 };
static void* blocks[kThreads][kMostBlocks];
static long block_count;
static pthread_barrier_t barrier;
static pthread_key_t key;

static void fill(long row) {
  for (long i = 0; i < block_count; i++) blocks[row][i] = malloc(1000);
}

static void empty(long row) {
  for (long i = 0; i < block_count; i++) free(blocks[row][i]);
}

// All hold their blocks at once, and each then frees its neighbour's.
static void* together(void* row) {
  fill((long)row);
  pthread_barrier_wait(&barrier);
  empty(((long)row + 1) % kThreads);
  return NULL;
}

// Only one thread's blocks are live at a time, though each thread's own balance stays high or low.
static void* in_turn(void* row) {
  for (long turn = 0; turn < kThreads; turn++) {
    if (turn == (long)row) fill(turn);
    pthread_barrier_wait(&barrier);
    if (turn / 2 == (long)row) empty(turn);
    pthread_barrier_wait(&barrier);
  }
  return NULL;
}

// Threads race to swap blocks through shared slots, so a freed address soon returns on another thread.
static void* racing(void* row) {
  unsigned seed = (unsigned)(long)row;
  for (long i = 0; i < block_count; i++) {
    void** slot = &blocks[0][rand_r(&seed) % 16];
    void* taken = __atomic_exchange_n(slot, NULL, __ATOMIC_ACQ_REL);
    free(__atomic_exchange_n(slot, i % 2 ? realloc(taken, 1000) : (free(taken), malloc(1000)),
                             __ATOMIC_ACQ_REL));
  }
  if (pthread_barrier_wait(&barrier) != 0) {
    for (int i = 0; i < 16; i++) free(blocks[0][i]);
  }
  return NULL;
}

// Puts its work off until the last round of destructors.
static void at_thread_exit(void* value) {
  static _Thread_local int rounds;
  if (++rounds < 4) {
    pthread_setspecific(key, value);
  } else {
    empty((long)value - 1);
  }
}

static void* freed_at_exit(void* row) {
  fill((long)row);
  pthread_setspecific(key, (char*)row + 1);
  pthread_barrier_wait(&barrier);
  return NULL;
}

static void* brief(void* unused) {
  churn(block_count);
  return unused;
}

int main(int argc, char** argv) {
  block_count = atol(argv[2]);
  if (is(argv[1], "brief")) {
    for (long i = argc > 3 ? atol(argv[3]) : 0; i > 0; i--) join(start_thread(brief, NULL));
    return 0;
  }
  void* (*body)(void*) = freed_at_exit;
  if (is(argv[1], "together")) body = together;
  if (is(argv[1], "in_turn")) body = in_turn;
  if (is(argv[1], "racing")) body = racing;
  pthread_barrier_init(&barrier, NULL, kThreads);
  pthread_key_create(&key, at_thread_exit);
  pthread_t threads[kThreads];
  for (long i = 0; i < kThreads; i++) threads[i] = start_thread(body, (void*)i);
  for (long i = 0; i < kThreads; i++) join(threads[i]);
  return 0;
}
