#include "reporter/tracing/registers.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <cerrno>

namespace libstat {
namespace {

// Room for the largest set: x86's with AMX takes 11 KiB.
constexpr size_t kMaxRegisterSetWords = 2048;

template <class Set>
std::optional<Set> register_set(pid_t tid, long kind) {
  Set set{};
  iovec buffer{&set, sizeof set};
  if (ptrace(PTRACE_GETREGSET, tid, kind, &buffer) != 0 || buffer.iov_len != sizeof set) return std::nullopt;
  return set;
}

void append_register_set(pid_t tid, long kind, std::vector<uint64_t>& words) {
  uint64_t set[kMaxRegisterSetWords];
  iovec buffer{set, sizeof set};
  if (ptrace(PTRACE_GETREGSET, tid, kind, &buffer) == 0)
    words.insert(words.end(), set, set + buffer.iov_len / sizeof *set);
}

}  // namespace

#if defined(__x86_64__)

std::optional<Registers> read_registers(pid_t tid) {
  const auto set = register_set<user_regs_struct>(tid, NT_PRSTATUS);
  if (!set) return std::nullopt;
  Registers registers{
      set->rip,
      set->rsp,
      set->fs_base,
      static_cast<long>(set->orig_rax),
      {set->rbx, set->rbp, set->r12, set->r13, set->r14, set->r15, set->gs_base},
      {set->rax, set->rcx, set->rdx, set->rsi, set->rdi, set->r8, set->r9, set->r10, set->r11}};
  append_register_set(tid, NT_PRFPREG, registers.vectors);
  append_register_set(tid, NT_X86_XSTATE, registers.vectors);
  return registers;
}

void restart_interrupted_call(pid_t tid) {
  // ERESTARTNOHAND, from the kernel's include/linux/errno.h.
  constexpr long kRestartUnlessHandled = 514;
  auto set = register_set<user_regs_struct>(tid, NT_PRSTATUS);
  if (!set || static_cast<long>(set->orig_rax) < 0 || static_cast<long>(set->rax) != -EINTR) return;
  // The descriptor is closed even so, and its number may be another's by now.
  if (set->orig_rax == SYS_close) return;
  ptrace(PTRACE_POKEUSER, tid, offsetof(user_regs_struct, rax), -kRestartUnlessHandled);
}

#else

std::optional<Registers> read_registers(pid_t tid) {
  constexpr size_t kFirstCalleeSaved = 19;
  const auto set = register_set<user_regs_struct>(tid, NT_PRSTATUS);
  if (!set) return std::nullopt;
  Registers registers{set->pc,
                      set->sp,
                      register_set<uint64_t>(tid, NT_ARM_TLS).value_or(0),
                      register_set<int>(tid, NT_ARM_SYSTEM_CALL).value_or(-1),
                      {set->regs + kFirstCalleeSaved, std::end(set->regs)},
                      {set->regs, set->regs + kFirstCalleeSaved}};
  // Part of each of v8 to v15 is callee-saved.
  append_register_set(tid, NT_PRFPREG, registers.callee_saved);
  return registers;
}

// The result has overwritten the first argument, and the kernel does not show its copy.
void restart_interrupted_call(pid_t /*tid*/) {}

#endif

}  // namespace libstat
