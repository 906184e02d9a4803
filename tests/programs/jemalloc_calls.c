// build: -ljemalloc
// Usage: jemalloc_calls SCENARIO
// Calls jemalloc's own interface, also mixed with the standard one, and prints its ledger.
#include "tests/programs/ledger.h"

#include <jemalloc/jemalloc.h>

static void calls(size_t size) {
  allocated(mallocx(size, 0), size);
  dallocx(freeing(allocated(mallocx(size, MALLOCX_ZERO), size)), 0);
  sdallocx(freeing(allocated(mallocx(size, MALLOCX_ALIGN(128)), size)), size, MALLOCX_ALIGN(128));
  free(freeing(allocated(mallocx(size, MALLOCX_TCACHE_NONE), size)));
  struct block block = allocated(malloc(size), size);
  RESIZE(block, 3 * size, rallocx(block.address, 3 * size, 0));
  REQUIRE(sallocx(block.address, 0) == nallocx(3 * size, 0));
  dallocx(freeing(block), 0);
}

static void* grown_in_place(void* address, size_t size) {
  return xallocx(address, size, 0, 0) >= size ? address : NULL;
}

static void in_place(size_t size) {
  struct block block = allocated(mallocx(size, 0), size);
  const size_t usable = sallocx(block.address, 0);
  RESIZE(block, usable, grown_in_place(block.address, usable));
  free(freeing(block));
}

static unsigned new_arena(void) {
  unsigned arena;
  size_t arena_bytes = sizeof arena;
  REQUIRE(mallctl("arenas.create", &arena, &arena_bytes, NULL, 0) == 0);
  return arena;
}

static void control_by_mib(const char* name) {
  size_t mib[3];
  size_t length = COUNT_OF(mib);
  REQUIRE(mallctlnametomib(name, mib, &length) == 0);
  mib[1] = new_arena();
  REQUIRE(mallocx(64, MALLOCX_ARENA(mib[1]) | MALLOCX_TCACHE_NONE) != NULL);
  REQUIRE(mallctlbymib(mib, length, NULL, NULL, NULL, 0) == 0);
}

// The small blocks go with their arena, by a call that is no free.
static void after_reset(size_t large_count) {
  const unsigned arena = new_arena();
  char name[40];
  const int flags = MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE;
  for (int i = 0; i < 100000; i++) REQUIRE(mallocx(64, flags) != NULL);
  for (int step = 0; step < 2; step++) {
    snprintf(name, sizeof name, "arena.%u.%s", arena, step == 0 ? "reset" : "purge");
    REQUIRE(mallctl(name, NULL, NULL, NULL, 0) == 0);
  }
  void* blocks[20];
  for (size_t i = 0; i < large_count; i++) blocks[i] = mallocx(200000, flags);
  for (size_t i = 0; i < large_count; i++) dallocx(blocks[i], flags);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  if (is(argv[1], "reset")) after_reset(0);
  if (is(argv[1], "large_after_reset")) after_reset(20);
  // Only an arena that the program made can be reset.
  if (is(argv[1], "refused_reset")) REQUIRE(mallctl("arena.0.reset", NULL, NULL, NULL, 0) != 0);
  if (strncmp(argv[1], "arena.", 6) == 0) control_by_mib(argv[1]);
  for (size_t size = 1; size < 5000000; size = size * 3 + 2) {
    if (is(argv[1], "calls")) calls(size);
    if (is(argv[1], "in_place")) in_place(size);
  }
  print_ledger();
  return 0;
}
