// All that is particular to a processor: this file, arch.cpp and the version scripts beside them.
#pragma once

#include <elf.h>
#include <linux/audit.h>

#include <bit>
#include <cstdint>

namespace libstat::arch {

struct Frame {
  uintptr_t address, stack_pointer, frame_pointer;
};

#if defined(__x86_64__)

inline constexpr uint32_t kJumpSlot = R_X86_64_JUMP_SLOT;
inline constexpr uint32_t kGlobalData = R_X86_64_GLOB_DAT;
inline constexpr uint32_t kAbsolute = R_X86_64_64;
inline constexpr uint32_t kAuditArch = AUDIT_ARCH_X86_64;
#define LIBSTAT_OLDEST_VERSION "GLIBC_2.2.5"
// Spares a variadic function the stack in which it would save the vector registers.
#define LIBSTAT_INTEGER_VARARGS [[gnu::target("no-sse")]]
// glibc keeps a second kind of condition variable here, under this symbol version.
#define LIBSTAT_NEW_CONDITION_VERSION "GLIBC_2.3.2"

// DWARF's numbers for registers, those that a callee saves, and how many libgcc reports on.
inline constexpr unsigned kFramePointerColumn = 6, kStackPointerColumn = 7, kReturnAddressColumn = 16;
inline constexpr uint32_t kPreservedColumns = 1U << 3 | 1U << 6 | 0xfU << 12;
#define LIBSTAT_FRAME_RULE_REGISTERS 18

// The frame pointer comes first, since the compiler may choose its register for another result.
[[gnu::always_inline]] inline Frame here() {
  Frame frame{};
  asm volatile("mov %%rbp, %2; mov %%rsp, %1; lea 0(%%rip), %0"
               : "=r"(frame.address), "=r"(frame.stack_pointer), "=r"(frame.frame_pointer));
  return frame;
}

inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long r10 asm("r10") = d;
  register long r8 asm("r8") = e;
  register long r9 asm("r9") = f;
  asm volatile("syscall"
               : "+a"(number)
               : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
               : "rcx", "r11", "memory");
  return number;
}

inline uint64_t ticks() {
  return __builtin_ia32_rdtsc();
}
inline void drain_pipeline() {
  __builtin_ia32_lfence();
}
inline void relax() {
  __builtin_ia32_pause();
}
// A processor without lzcnt runs it as bsr.
inline bool can_count_leading_zeros() {
  uint64_t word = 1;
  asm("lzcnt %0, %0" : "+r"(word) : : "cc");
  return word != 0;
}
// As std::bit_width, if the above says true. The constant goes into the address of a load that it indexes.
[[gnu::always_inline]] inline int64_t bit_width(uint64_t value) {
  int64_t negated_zeros = 0;
  asm("lzcnt %1, %0; neg %0" : "=r"(negated_zeros) : "r"(value) : "cc");
  return negated_zeros + 64;
}

// In one instruction, so that no signal handler comes between the load and the store. True if now negative.
[[gnu::always_inline]] inline bool subtract_at_once(int64_t& word, int64_t amount) {
  bool is_negative = false;
  asm("subq %2, %0" : "+m"(word), "=@ccs"(is_negative) : "r"(amount));
  return is_negative;
}
[[gnu::always_inline]] inline void add_at_once(int64_t& word, int64_t amount) {
  asm("addq %1, %0" : "+m"(word) : "r"(amount) : "cc");
}

// Spares the moves that come of the compiler lending the result register out meanwhile.
[[gnu::always_inline]] inline void* hold_as_result(void* pointer) {
  asm volatile("" : "+a"(pointer));
  return pointer;
}

// A handler returns through a function of the program's that calls rt_sigreturn: SA_RESTORER.
inline constexpr unsigned long kRestorerFlag = 0x0400'0000;
void return_from_signal() asm("libstat_return_from_signal");
inline constexpr void (*kSignalRestorer)() = return_from_signal;

using FloatState = uint32_t;
inline FloatState enter_float() {
  FloatState saved = 0;
  const FloatState no_traps = 0x1f80;
  asm volatile("stmxcsr %0; ldmxcsr %1" : "=m"(saved) : "m"(no_traps) : "memory");
  return saved;
}
inline void leave_float(FloatState saved) {
  asm volatile("ldmxcsr %0" : : "m"(saved) : "memory");
}

#elif defined(__aarch64__)

inline constexpr uint32_t kJumpSlot = R_AARCH64_JUMP_SLOT;
inline constexpr uint32_t kGlobalData = R_AARCH64_GLOB_DAT;
inline constexpr uint32_t kAbsolute = R_AARCH64_ABS64;
inline constexpr uint32_t kAuditArch = AUDIT_ARCH_AARCH64;
#define LIBSTAT_OLDEST_VERSION "GLIBC_2.17"
#define LIBSTAT_INTEGER_VARARGS

// DWARF's number for the link register.
inline constexpr unsigned kReturnAddressColumn = 30;

// libgcc gives no frame rules here, so no walk starts from it.
inline Frame here() {
  return {};
}

inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = a;
  register long x1 asm("x1") = b;
  register long x2 asm("x2") = c;
  register long x3 asm("x3") = d;
  register long x4 asm("x4") = e;
  register long x5 asm("x5") = f;
  asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
}

inline uint64_t ticks() {
  uint64_t count = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(count));
  return count;
}
inline void drain_pipeline() {
  asm volatile("isb" ::: "memory");
}
inline void relax() {
  asm volatile("yield");
}
inline bool can_count_leading_zeros() {
  return true;
}
inline int64_t bit_width(uint64_t value) {
  return static_cast<int64_t>(std::bit_width(value));
}

inline bool subtract_at_once(int64_t& word, int64_t amount) {
  return __atomic_sub_fetch(&word, amount, __ATOMIC_RELAXED) < 0;
}
inline void add_at_once(int64_t& word, int64_t amount) {
  __atomic_add_fetch(&word, amount, __ATOMIC_RELAXED);
}

inline void* hold_as_result(void* pointer) {
  return pointer;
}

// The kernel has its own way back from a handler.
inline constexpr unsigned long kRestorerFlag = 0;
inline constexpr void (*kSignalRestorer)() = nullptr;

struct FloatState {
  uint64_t control, status;
};
inline FloatState enter_float() {
  FloatState saved{};
  asm volatile("mrs %0, fpcr; mrs %1, fpsr; msr fpcr, xzr"
               : "=r"(saved.control), "=r"(saved.status)
               :
               : "memory");
  return saved;
}
inline void leave_float(FloatState saved) {
  asm volatile("msr fpcr, %0; msr fpsr, %1" : : "r"(saved.control), "r"(saved.status) : "memory");
}

#else
#error "libstat supports x86-64 and aarch64"
#endif

// An unwinder finds its way from `function` back to the caller's stack.
void call_on_stack(const void* argument, void (*function)(const void*),
                   void* stack_top) asm("libstat_call_on_stack");

}  // namespace libstat::arch
