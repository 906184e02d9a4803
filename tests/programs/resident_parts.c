// Usage: resident_parts keep|release|resize
// Has 20 MB live among 60 MB freed, 500 MB of untouched calloc, and 32 MB touched of a mapping of its own.
#define _GNU_SOURCE
#include <sys/mman.h>

#include "tests/programs/common.h"

enum { kBlocks = 80000, kTouchedBytes = 32000000, kMappedBytes = 256 << 20 };
static char* blocks[kBlocks];

static char* map(size_t size) {
  char* mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(mapping != MAP_FAILED);
  return mapping;
}

// Ends with the same mapping by way of a move, a hole and a cut.
static char* map_by_steps(void) {
  char* mapping = mremap(map(1 << 20), 1 << 20, 2L * kMappedBytes, MREMAP_MAYMOVE);
  REQUIRE(mapping != MAP_FAILED && munmap(mapping + kMappedBytes, 1 << 20) == 0);
  REQUIRE(munmap(mapping + kMappedBytes, kMappedBytes) == 0);
  return mapping;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  for (int i = 0; i < kBlocks; i++) blocks[i] = memset(malloc(1000), 1, 1000);
  for (int i = 0; i < kBlocks; i++) {
    if (i % 4 != 3) free(blocks[i]);
  }
  void* untouched = calloc(500, 1000000);
  char* mapping = memset(is(argv[1], "resize") ? map_by_steps() : map(kMappedBytes), 1, kTouchedBytes);
  if (is(argv[1], "release")) {
    munmap(mapping, kMappedBytes);
    free(untouched);
    for (int i = 3; i < kBlocks; i += 4) free(blocks[i]);
  }
  return 0;
}
