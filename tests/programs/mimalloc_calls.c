// build: -lmimalloc
// Usage: mimalloc_calls SCENARIO
// Calls mimalloc's own interface, also mixed with the standard one, and prints its ledger.
#include <mimalloc.h>

#include "tests/programs/ledger.h"

static void calls(size_t size) {
  allocated(mi_malloc(size), size);
  free(freeing(allocated(mi_zalloc(size), size)));
  mi_free(freeing(allocated(malloc(size), size)));
  mi_free(freeing(allocated(mi_calloc(size, 2), 2 * size)));
  mi_free_size(freeing(allocated(mi_mallocn(3, size), 3 * size)), 3 * size);
  mi_free(freeing(allocated(mi_new(size), size)));
  mi_free(freeing(allocated(mi_malloc_small(size % 100), size % 100)));
  mi_free(freeing(allocated(mi_strdup("seven.."), 8)));
}

static void aligned(size_t size) {
  mi_free_aligned(freeing(allocated(mi_malloc_aligned(size, 64), size)), 64);
  mi_free_size_aligned(freeing(allocated(mi_zalloc_aligned(size, 256), size)), size, 256);
  mi_free(freeing(allocated(mi_calloc_aligned(2, size, 32), 2 * size)));
  mi_free(freeing(allocated(mi_malloc_aligned_at(size + 8, 64, 8), size + 8)));
  mi_free(freeing(allocated(mi_memalign(128, size), size)));
}

static void* resize_through_pointer(void* address, size_t count, size_t size) {
  REQUIRE(mi_reallocarr(&address, count, size) == 0);
  return address;
}

static void resizes(size_t size) {
  struct block block = allocated(mi_malloc(size), size);
  RESIZE(block, 2 * size, mi_realloc(block.address, 2 * size));
  RESIZE(block, 3 * size, mi_reallocn(block.address, 3, size));
  RESIZE(block, 4 * size, mi_rezalloc(block.address, 4 * size));
  RESIZE(block, 5 * size, mi_recalloc(block.address, 5, size));
  RESIZE(block, 6 * size, mi_realloc_aligned(block.address, 6 * size, 64));
  RESIZE(block, 7 * size, resize_through_pointer(block.address, 7, size));
  RESIZE(block, size, realloc(block.address, size));
  mi_free(freeing(block));
}

static void heaps(size_t size) {
  mi_heap_t* heap = mi_heap_get_default();
  mi_free(freeing(allocated(mi_heap_zalloc(heap, size), size)));
  mi_free(freeing(allocated(mi_heap_calloc(heap, 2, size), 2 * size)));
  mi_free(freeing(allocated(mi_heap_malloc_aligned(heap, size, 64), size)));
  struct block block = allocated(mi_heap_malloc(heap, size), size);
  RESIZE(block, 2 * size, mi_heap_realloc(heap, block.address, 2 * size));
  free(freeing(block));
}

// Destroying a heap frees its blocks without a call for each.
static void destroyed_heap(size_t size) {
  mi_heap_t* heap = mi_heap_new();
  freeing(allocated(mi_heap_malloc(heap, size), size));
  mi_heap_destroy(heap);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  for (size_t size = 1; size < 2000000; size = size * 3 + 2) {
    if (is(argv[1], "calls")) calls(size);
    if (is(argv[1], "aligned")) aligned(size);
    if (is(argv[1], "resizes")) resizes(size);
    if (is(argv[1], "heaps")) heaps(size);
    if (is(argv[1], "destroyed_heap")) destroyed_heap(size);
  }
  print_ledger();
  return 0;
}
