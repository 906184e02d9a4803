// kind: relies on errno, alignment, zeroed memory, malloc_usable_size and refused sizes
// exit: 0
// min-bytes: 10000000
#define _GNU_SOURCE
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>

#include "tests/programs/common.h"

static volatile size_t too_much = SIZE_MAX - 100, odd_alignment = 24;

#define SHOW(call)                                     \
  do {                                                 \
    errno = 0;                                         \
    const int gave = (call) != 0;                      \
    say("%s gave %d, errno %d\n", #call, gave, errno); \
  } while (0)

static void use_whole_block(size_t size) {
  errno = EDOM;
  unsigned char* block = calloc(1, size);
  const size_t usable = malloc_usable_size(block);
  REQUIRE((uintptr_t)block % 16 == 0 && usable >= size && block[size - 1] == 0);
  memset(block, 0xa5, usable);
  unsigned char* grown = realloc(block, 2 * usable);
  REQUIRE(grown && grown[usable - 1] == 0xa5);
  free(grown);
  REQUIRE(errno == EDOM);
}

int main(void) {
  for (size_t size = 1; size < 3000000; size += size / 300 + 1) use_whole_block(size);
  for (size_t alignment = 8; alignment <= 1 << 22; alignment *= 2) {
    void* block;
    REQUIRE(posix_memalign(&block, alignment, 100) == 0 && (uintptr_t)block % alignment == 0);
    REQUIRE((uintptr_t)memalign(alignment, 1) % alignment == 0);
    REQUIRE((uintptr_t)aligned_alloc(alignment, alignment) % alignment == 0);
  }
  REQUIRE(malloc_usable_size(pvalloc(1)) >= (size_t)getpagesize() && (uintptr_t)valloc(1) % 4096 == 0);

  void* result = &result;
  SHOW(malloc(0));
  SHOW(malloc(too_much));
  SHOW(malloc(too_much / 4));
  SHOW(calloc(too_much, 2));
  SHOW(calloc(0, too_much));
  SHOW(realloc(malloc(10), too_much));
  SHOW(realloc(malloc(10), 0));
  SHOW(reallocarray(malloc(10), too_much / 2 + 100, 2));
  SHOW(memalign(odd_alignment, 10));
  SHOW(memalign(too_much, 10));
  SHOW(aligned_alloc(odd_alignment, 10));
  SHOW(valloc(too_much));
  SHOW(pvalloc(too_much));
  SHOW(posix_memalign(&result, odd_alignment, 10) == EINVAL);
  SHOW(posix_memalign(&result, 64, too_much) == ENOMEM);
  SHOW(result == &result);
  SHOW(mmap(NULL, 0, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
  SHOW(munmap((void*)1, 4096));
  SHOW(mremap((void*)4096, 4096, 8192, 0) == MAP_FAILED);
  return 0;
}
