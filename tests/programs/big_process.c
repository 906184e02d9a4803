// Grows in one way, and then makes ordinary calls. A getsid comes before each, to part them in a log.
// usage: big_process small_blocks|large_blocks|sparse|mappings AMOUNT
#define _GNU_SOURCE
#include "tests/hazards/hooked_calls.h"

enum { kMiB = 1 << 20, kSmallBytes = 4000, kRounds = 20, kRecycledCount = 4000 };

static void fill_heap(long mebibytes, size_t block_bytes) {
  for (size_t i = 0; i < mebibytes * kMiB / block_bytes; i++) memset(malloc(block_bytes), 1, block_bytes);
}

// The guard keeps the kernel from joining it to its neighbour.
static char* map_guarded(size_t bytes) {
  char* start = map_anywhere(bytes + kPageBytes, PROT_NONE);
  REQUIRE(mprotect(start, bytes, PROT_READ | PROT_WRITE) == 0);
  return start;
}

// As a pool of coroutine stacks, recycled oldest first. The number of calls does not depend on `count`.
static void recycle_mappings(long count) {
  static char* pool[kRecycledCount];
  for (long i = 0; i < 2 * kRecycledCount; i++) {
    if (pool[i % count] != NULL) munmap(pool[i % count], kMappedBytes + kPageBytes);
    pool[i % count] = map_guarded(kMappedBytes);
  }
}

#define APART(call) (getsid(0), (call))

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  const long amount = atol(argv[2]);
  if (is(argv[1], "mappings")) {
    REQUIRE(amount > 0 && amount <= kRecycledCount);
    recycle_mappings(amount);
    return 0;
  }
  if (is(argv[1], "small_blocks")) fill_heap(amount, kSmallBytes);
  if (is(argv[1], "large_blocks")) fill_heap(amount, kLargeBytes);
  for (long i = 0; is(argv[1], "sparse") && i < amount; i++) *map_guarded(1024L * kMiB) = 1;
  for (int round = 0; round < kRounds; round++) {
    memset(APART(malloc(2L * kMiB)), 1, 2L * kMiB);
    void* block = APART(malloc(8L * kMiB));
    APART(free(block));
    void* mapping = APART(map_anywhere(8L * kMiB, PROT_READ | PROT_WRITE));
    APART(munmap(mapping, 8L * kMiB));
    APART(usleep(5000));
  }
  APART(exit(0));
}
