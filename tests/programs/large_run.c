// build: -pthread
// Usage: large_run SCENARIO COUNT
// Allocates and frees COUNT blocks of 200,000 bytes as fast as it can.
#include <stdatomic.h>

#include "tests/programs/common.h"

enum { BLOCK_BYTES = 200000, THREADS = 4 };
static long count;
static _Atomic(void*) handed_over[8];

static double now(void) {
  return seconds_on(CLOCK_MONOTONIC);
}

// A sleep would tell the shim that time is passing.
static double spin(double seconds) {
  const double start = now();
  while (now() < start + seconds) {
  }
  return now() - start;
}

// Then holds a block for half of the time, and prints how long one was surely held, and surely not.
static void then_slowly(void) {
  for (long i = 0; i < count; i++) free(malloc(BLOCK_BYTES));
  double held = 0;
  double empty = 0;
  for (int i = 0; i < 3; i++) {
    void* block = malloc(BLOCK_BYTES);
    held += spin(0.05);
    free(block);
    empty += spin(0.05);
  }
  say("{\"held_seconds\": %f, \"empty_seconds\": %f}\n", held, empty);
}

static void* swap_blocks(void* unused) {
  for (long i = 0; i < count / THREADS; i++)
    free(atomic_exchange(&handed_over[i % COUNT_OF(handed_over)], malloc(BLOCK_BYTES)));
  return unused;
}

// Eight blocks stay live, and each thread holds at most one more.
static void between_threads(void) {
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) threads[i] = start_thread(swap_blocks, NULL);
  for (int i = 0; i < THREADS; i++) join(threads[i]);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  count = atol(argv[2]);
  if (is(argv[1], "then_slowly")) then_slowly();
  if (is(argv[1], "between_threads")) between_threads();
}
