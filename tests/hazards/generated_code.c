// kind: allocates from generated code, which has no unwind table and junk in its frame pointer
// exit: 0
// min-bytes: 50000000
#define _GNU_SOURCE
#include <stdint.h>
#include <sys/mman.h>

#include "tests/programs/common.h"

// void* call(size_t size, void* (*function)(size_t), uintptr_t frame_pointer)
#ifdef __x86_64__
// push rbp; push rdx; push rdx; mov rbp, rdx; call rsi; pop rdx; pop rdx; pop rbp; ret
static const uint8_t kCode[] = {0x55, 0x52, 0x52, 0x48, 0x89, 0xd5, 0xff, 0xd6, 0x5a, 0x5a, 0x5d, 0xc3};
#else
// stp x29, x30, [sp, -16]!; mov x29, x2; blr x1; ldp x29, x30, [sp], 16; ret
static const uint32_t kCode[] = {0xa9bf7bfd, 0xaa0203fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif

int main(void) {
  const size_t page = (size_t)getpagesize();
  char* pages = mmap(NULL, 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  // An unwinder that reads past the return address runs into the second page.
  char* code = pages + page - sizeof kCode;
  REQUIRE(mprotect(pages, page, PROT_READ | PROT_WRITE) == 0);
  memcpy(code, kCode, sizeof kCode);
  // Where the processor has protection keys, this cannot even be read.
  REQUIRE(mprotect(pages, page, PROT_EXEC) == 0);
  __builtin___clear_cache(code, code + sizeof kCode);
  void* (*call)(size_t, void* (*)(size_t), uintptr_t) = (void*)code;
  const uintptr_t junk[] = {0, 8, (uintptr_t)pages + page, UINTPTR_MAX - 7, (uintptr_t)&code};
  for (size_t i = 0; i < 500; i++) free(call(100000, malloc, junk[i % COUNT_OF(junk)]));
  say("generated code ran\n");
  return 0;
}
