// Usage: heap_calls SCENARIO [kill]
// Calls the C allocation functions and prints its ledger.
#define _GNU_SOURCE
#include <signal.h>

#include "tests/programs/ledger.h"

static const size_t kSizes[] = {0,    1,    7,     8,      9,      16,     24,     25,
                                100,  255,  256,   257,    500,    1000,   1032,   1033,
                                4096, 4097, 65536, 100001, 131071, 131072, 131073, 3000001};
static volatile size_t too_much = SIZE_MAX - 4096;
static struct block slots[20000];

static void* by_calloc(size_t size) {
  return size % 4 == 0 ? calloc(size / 4, 4) : calloc(1, size);
}
static void* by_realloc(size_t size) {
  return realloc(NULL, size);
}
static void* by_reallocarray(size_t size) {
  return reallocarray(NULL, size, 1);
}
static void* by_posix_memalign(size_t size) {
  void* address;
  return posix_memalign(&address, 64, size) == 0 ? address : NULL;
}
static void* by_aligned_alloc(size_t size) {
  return aligned_alloc(32, size);
}
static void* by_memalign(size_t size) {
  return memalign(1024, size);
}
static void* by_strndup(size_t size) {
  static char text[3000001];
  if (size == 0) return malloc(0);
  memset(text, 'x', size);
  return strndup(text, size - 1);
}

static const struct {
  const char* name;
  void* (*allocate)(size_t);
} kEntries[] = {{"malloc", malloc},
                {"calloc", by_calloc},
                {"realloc", by_realloc},
                {"reallocarray", by_reallocarray},
                {"posix_memalign", by_posix_memalign},
                {"aligned_alloc", by_aligned_alloc},
                {"memalign", by_memalign},
                {"valloc", valloc},
                {"strndup", by_strndup},
                {"pvalloc", pvalloc}};

static void release(struct block* block) {
  free(freeing(*block));
  *block = (struct block){NULL, 0, 0};
}

static void resize(struct block* block, size_t size) {
  RESIZE(*block, size, realloc(block->address, size));
}

// Every second block stays live.
static void every_size(void* (*allocate)(size_t)) {
  for (size_t i = 0; i < 2 * COUNT_OF(kSizes); i++)
    slots[i] = allocated(allocate(kSizes[i / 2]), kSizes[i / 2]);
  for (size_t i = 0; i < 2 * COUNT_OF(kSizes); i += 2) release(&slots[i]);
}

static void resizes(void) {
  for (size_t from = 0; from < COUNT_OF(kSizes); from++) {
    for (size_t to = 0; to < COUNT_OF(kSizes); to++) {
      slots[0] = allocated(malloc(kSizes[from]), kSizes[from]);
      // A neighbour makes some of them move.
      if (to % 2 == 0) slots[1] = allocated(malloc(kSizes[from]), kSizes[from]);
      resize(&slots[0], kSizes[to]);
      RESIZE(slots[0], 30 * from, reallocarray(slots[0].address, from, 30));
      release(&slots[0]);
      release(&slots[1]);
    }
  }
}

static void growth(void) {
  for (size_t size = 1; size < 20000000; size += size / 50 + 1) resize(&slots[0], size);
  for (size_t size = 20000000; size > 0; size /= 2) resize(&slots[0], size);
}

static void failures(void) {
  for (size_t i = 0; i < COUNT_OF(kSizes); i++) {
    slots[i] = allocated(malloc(kSizes[i]), kSizes[i]);
    resize(&slots[i], too_much);
    REQUIRE(reallocarray(slots[i].address, too_much / 2 + 4096, 2) == NULL);
    release(&slots[i]);
  }
  void* untouched = slots;
  REQUIRE(!malloc(too_much) && !calloc(too_much / 2 + 4096, 2) && !memalign(64, too_much));
  REQUIRE(posix_memalign(&untouched, 24, 100) != 0 && posix_memalign(&untouched, 64, too_much) != 0);
  free(NULL);
}

static void spike(void) {
  for (int i = 0; i < 100000; i++) {
    free(freeing(allocated(malloc(40), 40)));
    if (i == 54321) free(freeing(allocated(malloc(50000000), 50000000)));
  }
}

// Each round passes the last peak by one byte, for one call.
static void small_spikes(void) {
  for (size_t i = 0; i < 3000; i++) {
    slots[i] = allocated(malloc(1), 1);
    free(freeing(allocated(malloc(90), 90)));
  }
  for (size_t i = 0; i < 3000; i++) release(&slots[i]);
}

// Many small blocks side by side, then ones with much slop.
static void slop(void) {
  for (size_t i = 0; i < COUNT_OF(slots); i++) {
    const size_t size = i < 19000 ? i % 9 : 4097 + 4096 * (i % 20);
    slots[i] = allocated(malloc(size), size);
  }
  for (size_t i = 0; i < COUNT_OF(slots); i++) release(&slots[i * 7919 % COUNT_OF(slots)]);
}

static void over_four_gibibytes(void) {
  const size_t size = ((size_t)4 << 30) + 5;
  free(freeing(allocated(malloc(size), size)));
  for (int i = 0; i < 50000; i++) free(freeing(allocated(malloc(100000), 100000)));
}

// Leaves out the last two entry points: one is slow, and jemalloc lacks the other.
static void mixed(void) {
  unsigned seed = 1;
  for (int step = 0; step < 60000; step++) {
    struct block* block = &slots[rand_r(&seed) % 2000];
    const size_t size = (size_t)rand_r(&seed) % ((size_t)2 << rand_r(&seed) % (step % 50 == 0 ? 20 : 12));
    const size_t choice = (size_t)rand_r(&seed) % COUNT_OF(kEntries);
    if (choice >= COUNT_OF(kEntries) - 2) {
      resize(block, size);
    } else {
      release(block);
      *block = allocated(kEntries[choice].allocate(size), size);
    }
  }
}

// Resizes among the sizes that own one, two and four cells of the side table, next to each other.
static void tiny(void) {
  unsigned seed = 1;
  for (int step = 0; step < 200000; step++) {
    struct block* block = &slots[rand_r(&seed) % 2000];
    const size_t size = (size_t)rand_r(&seed) % 50;
    if (step % 2 == 0) release(block);
    resize(block, size);
  }
}

// Large calls in rapid runs: the same block again and again, blocks at random, and one that creeps up and
// down.
static void large_runs(void) {
  unsigned seed = 1;
  for (size_t i = 0; i < 20000; i++) free(freeing(allocated(malloc(200000 + i % 7), 200000 + i % 7)));
  for (int step = 0; step < 40000; step++) {
    struct block* block = &slots[rand_r(&seed) % 16];
    const size_t size = 120000 + (size_t)rand_r(&seed) % 200000;
    if (step % 100 == 0) {
      resize(block, step % 200 == 0 ? size : too_much);
    } else {
      release(block);
      *block = allocated(step % 3 == 0 ? by_posix_memalign(size) : malloc(size), size);
    }
  }
  for (size_t i = 0; i < 60000; i++) resize(&slots[16], 3000000 + 9 * (i < 40000 ? i : 80000 - i));
  release(&slots[16]);
}

int main(int argc, char** argv) {
  for (size_t i = 0; i < COUNT_OF(kEntries); i++) {
    if (is(argv[1], kEntries[i].name)) every_size(kEntries[i].allocate);
  }
  if (is(argv[1], "resizes")) resizes();
  if (is(argv[1], "growth")) growth();
  if (is(argv[1], "failures")) failures();
  if (is(argv[1], "spike")) spike();
  if (is(argv[1], "small_spikes")) small_spikes();
  if (is(argv[1], "slop")) slop();
  if (is(argv[1], "over_four_gibibytes")) over_four_gibibytes();
  if (is(argv[1], "mixed")) mixed();
  if (is(argv[1], "tiny")) tiny();
  if (is(argv[1], "large_runs")) large_runs();
  print_ledger();
  if (argc > 2) raise(SIGKILL);
  return 0;
}
