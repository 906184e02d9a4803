// build: -l:libtcmalloc_minimal.so.4
// Usage: tcmalloc_calls SCENARIO
// Calls tcmalloc's own interface, also mixed with the standard one, and prints its ledger.
#include "tests/programs/ledger.h"

// The package with tcmalloc's headers is much larger than the library, and not needed for these.
void* tc_malloc(size_t size);
void* tc_calloc(size_t count, size_t size);
void* tc_realloc(void* address, size_t size);
void* tc_memalign(size_t alignment, size_t size);
void* tc_valloc(size_t size);
void* tc_new(size_t size);
void* tc_newarray(size_t size);
void tc_free(void* address);
void tc_free_sized(void* address, size_t size);
void tc_delete(void* address);
void tc_deletearray(void* address);

static void calls(size_t size) {
  allocated(tc_malloc(size), size);
  tc_free_sized(freeing(allocated(tc_calloc(2, size), 2 * size)), 2 * size);
  free(freeing(allocated(tc_memalign(64, size), size)));
  tc_free(freeing(allocated(tc_valloc(size), size)));
  tc_delete(freeing(allocated(tc_new(size), size)));
  tc_deletearray(freeing(allocated(tc_newarray(size), size)));
  struct block block = allocated(malloc(size), size);
  RESIZE(block, 3 * size, tc_realloc(block.address, 3 * size));
  tc_free(freeing(block));
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  for (size_t size = 1; size < 2000000 && is(argv[1], "calls"); size = size * 3 + 2) calls(size);
  print_ledger();
  return 0;
}
