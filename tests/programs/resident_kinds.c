// Usage: resident_kinds KIND. Makes 32 MiB resident in one way, beside much that is not.
#define _GNU_SOURCE
#include <sys/mman.h>
#include <sys/syscall.h>

#include "tests/programs/common.h"

enum { BYTES = 32 << 20, PLAIN = MAP_PRIVATE | MAP_ANONYMOUS, WRITABLE = PROT_READ | PROT_WRITE };

static void* touched(void* start) {
  REQUIRE(start != NULL && start != MAP_FAILED);
  return memset(start, 1, BYTES);
}

static void only_read(const volatile char* start) {
  for (size_t at = 0; at < (size_t)4 * BYTES; at += 4096) REQUIRE(start[at] == 0);
}

static void* grow_a_little(void* unused) {
  memset(malloc(100000), 1, 100000);
  return unused;
}

int main(int count, char** arguments) {
  REQUIRE(count == 2);
  const char* kind = arguments[1];
  if (is(kind, "shared")) touched(mmap(NULL, BYTES, WRITABLE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  if (is(kind, "sbrk")) touched(sbrk(BYTES));
  if (is(kind, "syscall")) touched((void*)syscall(SYS_mmap, NULL, BYTES, WRITABLE, PLAIN, -1, 0));
  if (is(kind, "given-back"))
    madvise(touched(mmap(NULL, BYTES, WRITABLE, PLAIN, -1, 0)), BYTES, MADV_DONTNEED);
  if (is(kind, "reserved")) {
    char* reserved = mmap(NULL, (size_t)100 * BYTES, PROT_NONE, PLAIN, -1, 0);
    REQUIRE(mprotect(reserved + BYTES, BYTES, WRITABLE) == 0);
    touched(reserved + BYTES);
  }
  if (is(kind, "beside-read-mapping")) {
    only_read(mmap(NULL, (size_t)4 * BYTES, WRITABLE, PLAIN, -1, 0));
    touched(mmap(NULL, BYTES, WRITABLE, PLAIN, -1, 0));
  }
  if (is(kind, "beside-read-block") || is(kind, "inherited")) {
    const char* zeros = calloc(4, BYTES);
    if (is(kind, "beside-read-block")) only_read(zeros);
    touched(malloc(BYTES));
    if (is(kind, "inherited")) run_in_child(grow_a_little);
  }
  return 0;
}
