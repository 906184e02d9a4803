// glibc unmaps a thread's second heap, and 60 MB of the program's own memory then take its addresses.
// usage: reused_arena anonymous|file
// build: -pthread
#define _GNU_SOURCE
#include <stdint.h>

#include "tests/hazards/hooked_calls.h"

enum { kHeapBytes = 64 << 20, kBlockBytes = 50000, kBlocks = 1500, kOwnBytes = 60000000 };

static void* fill_and_empty_two_heaps(void* unused) {
  static void* blocks[kBlocks];
  (void)unused;
  for (int i = 0; i < kBlocks; i++) blocks[i] = malloc(kBlockBytes);
  char* second_heap = (char*)blocks[kBlocks - 1] - (uintptr_t)blocks[kBlocks - 1] % kHeapBytes;
  for (int i = kBlocks - 1; i >= 0; i--) free(blocks[i]);
  return second_heap;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  void* address = join(start_thread(fill_and_empty_two_heaps, NULL));
  const int fd = is(argv[1], "file") ? memfd_create("data", 0) : -1;
  REQUIRE(fd < 0 || ftruncate(fd, kOwnBytes) == 0);
  const int flags = MAP_FIXED_NOREPLACE | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
  REQUIRE(mmap(address, kOwnBytes, PROT_READ | PROT_WRITE, flags, fd, 0) == address);
  memset(address, 1, kOwnBytes);
  churn_for(0.1);
  return 0;
}
