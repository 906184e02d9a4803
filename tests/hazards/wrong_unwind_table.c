// kind: allocates from hand-written assembly whose unwind table is wrong
// exit: 0
// min-bytes: 50000000
#define _GNU_SOURCE
#include <stdint.h>

#include "tests/programs/common.h"

// The table says that the frame is found through the frame pointer, which holds `junk`.
void* allocate_under(size_t size, uintptr_t junk);
#ifdef __x86_64__
__asm__(
    ".text\nallocate_under:\n.cfi_startproc\n"
    "push %rbp\n.cfi_def_cfa %rbp, 16\nmov %rsi, %rbp\ncall malloc@PLT\npop %rbp\nret\n"
    ".cfi_endproc\n");
#else
__asm__(
    ".text\nallocate_under:\n.cfi_startproc\n"
    "stp x29, x30, [sp, -16]!\n.cfi_def_cfa x29, 16\n.cfi_offset x30, -8\nmov x29, x1\nbl malloc\n"
    "ldp x29, x30, [sp], 16\nret\n"
    ".cfi_endproc\n");
#endif

int main(void) {
  const uintptr_t junk[] = {0, 4096, (uintptr_t)1 << 46, UINTPTR_MAX - 63};
  for (size_t i = 0; i < 500; i++) free(allocate_under(100000, junk[i % COUNT_OF(junk)]));
  say("assembly ran\n");
  return 0;
}
