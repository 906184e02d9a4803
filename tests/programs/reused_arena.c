// glibc unmaps a thread's second heap, and 60 MB of other memory at once take its addresses.
// usage: reused_arena anonymous|file
// build: -pthread
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>

#include "tests/hazards/hooked_calls.h"

enum { kHeapBytes = 64 << 20, kBlockBytes = 50000, kBlocks = 1500, kOtherBytes = 60000000 };

static int fd = -1;

static void* fill_and_empty_two_heaps(void* unused) {
  static void* blocks[kBlocks];
  // No hook sees what libc maps for itself, such as a thread's stack or a locale.
  __typeof__(mmap)* const own_mmap = dlsym(dlopen("libc.so.6", RTLD_NOW), "mmap");
  const int flags = MAP_FIXED_NOREPLACE | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
  for (int i = 0; i < kBlocks; i++) blocks[i] = malloc(kBlockBytes);
  char* second_heap = (char*)blocks[kBlocks - 1] - (uintptr_t)blocks[kBlocks - 1] % kHeapBytes;
  void* other = MAP_FAILED;
  for (int i = kBlocks - 1; i >= 0; i--) {
    free(blocks[i]);
    if (other == MAP_FAILED) other = own_mmap(second_heap, kHeapBytes, PROT_READ | PROT_WRITE, flags, fd, 0);
  }
  REQUIRE(other == second_heap);
  memset(other, 1, kOtherBytes);
  return unused;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  if (is(argv[1], "file")) {
    fd = memfd_create("data", 0);
    REQUIRE(ftruncate(fd, kHeapBytes) == 0);
  }
  join(start_thread(fill_and_empty_two_heaps, NULL));
  churn_for(0.1);
  return 0;
}
