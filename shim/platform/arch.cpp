#include "shim/platform/arch.h"

asm(R"(
  .pushsection .text
  .globl libstat_call_on_stack
  .hidden libstat_call_on_stack
  .type libstat_call_on_stack, %function
  .p2align 4
libstat_call_on_stack:
  .cfi_startproc
)"
#if defined(__x86_64__)
    R"(
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  mov %rdx, %rsp
  call *%rsi
  leave
  .cfi_def_cfa %rsp, 8
)"
#else
    R"(
  stp x29, x30, [sp, -16]!
  .cfi_def_cfa_offset 16
  .cfi_offset x29, -16
  .cfi_offset x30, -8
  mov x29, sp
  .cfi_def_cfa_register x29
  mov sp, x2
  blr x1
  mov sp, x29
  ldp x29, x30, [sp], 16
  .cfi_def_cfa sp, 0
)"
#endif
    R"(
  ret
  .cfi_endproc
  .size libstat_call_on_stack, . - libstat_call_on_stack
  .popsection
)");

#if defined(__x86_64__)
// Unwinders know a signal frame by exactly these instructions.
asm(R"(
  .pushsection .text
  .globl libstat_return_from_signal
  .hidden libstat_return_from_signal
  nop
libstat_return_from_signal:
  movq $15, %rax
  syscall
  .popsection
)");
#endif
