#include "shim/hooks/system_call.h"

#include <linux/futex.h>
#include <linux/sched.h>

#include "shim/start.h"
#include "shim/sync/waits.h"
#include "shim/trace/readable.h"

namespace libstat {
namespace {

enum class Interest { none, futex_wait, fork, mapping, child, restriction, signal };

// Newer than some systems' headers: Linux 5.14 and 6.7.
constexpr int kFutexLockPi2 = 13;
constexpr long kFutexWaitCall = 455;

bool is_futex_wait(long operation) {
  const int command = static_cast<int>(operation) & FUTEX_CMD_MASK;
  return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
         command == kFutexLockPi2 || command == FUTEX_WAIT_REQUEUE_PI;
}

// With a new stack, or shared memory, the child cannot return through a frame of ours.
Interest interest_in_clone(uint64_t flags, uint64_t stack) {
  return (flags & (CLONE_VM | CLONE_SETTLS)) == 0 && stack == 0 ? Interest::fork : Interest::none;
}

// Does at once whatever needs no result.
[[gnu::noinline]] Interest interest_in(long number, long a, long b) {
  switch (number) {
    case SYS_futex:
      return is_futex_wait(b) ? Interest::futex_wait : Interest::none;
    case SYS_futex_waitv:
    case kFutexWaitCall:
      return Interest::futex_wait;
#ifdef SYS_fork
    case SYS_fork:
      return Interest::fork;
#endif
    case SYS_clone:
      return interest_in_clone(a, b);
    case SYS_clone3: {
      const auto* arguments = reinterpret_cast<const clone_args*>(a);
      const bool is_sound = b >= CLONE_ARGS_SIZE_VER0 && is_readable(arguments, CLONE_ARGS_SIZE_VER0);
      return is_sound ? interest_in_clone(arguments->flags, arguments->stack) : Interest::none;
    }
    case SYS_mmap:
    case SYS_munmap:
      return Interest::mapping;
    case SYS_execve:
    case SYS_execveat:
    case SYS_wait4:
      return Interest::child;
    case SYS_rt_sigaction:
    case SYS_rt_sigprocmask:
      return Interest::signal;
    case SYS_mlockall:
    case SYS_seccomp:
    case SYS_prctl:
    case SYS_setuid:
    case SYS_setreuid:
    case SYS_setresuid:
    case SYS_chroot:
    case SYS_pivot_root:
    case SYS_setns:
    case SYS_landlock_restrict_self:
      return Interest::restriction;
    case SYS_sched_yield:
      count_yield();
      return Interest::none;
    case SYS_exit:
      if (current_thread() == nullptr || load(trace::process->thread_count) > 1) return Interest::none;
      [[fallthrough]];
    case SYS_exit_group:
      image::finish(static_cast<int>(a));
      return Interest::none;
    default:
      return Interest::none;
  }
}

// Reached by a tail call, which saves stack, since signal handlers wait on futexes.
[[gnu::noinline]] long wait_on_futex(long number, long a, long b, long c, long d, long e, long f) {
  const bool has_deadline = (number == kFutexWaitCall ? e : d) != 0;
  return wait_for(
      {SyncKind::futex, has_deadline ? format::kEndsByItself : 0U, static_cast<uintptr_t>(a), call_site()},
      SystemCall{number, {a, b, c, d, e, f}},
      [](long result) { return result >= 0 || errno == EAGAIN || errno == ETIMEDOUT || errno == EINTR; });
}

[[gnu::noinline]] long watch(Interest interest, const void* caller, long number, long a, long b, long c,
                             long d, long e, long f) {
  const SystemCall call{number, {a, b, c, d, e, f}};
  switch (interest) {
    case Interest::fork:
      return fork_with(call);
    case Interest::mapping:
      return watch_mapping_call(call, caller);
    case Interest::child:
      return watch_child_call(call);
    case Interest::signal:
      return watch_signal_call(call);
    default:
      return watch_restricting_call(call);
  }
}

}  // namespace

LIBSTAT_HOOK(long, syscall, (long number, long a, long b, long c, long d, long e, long f)) {
  const Interest interest = interest_in(number, a, b);
  if (interest == Interest::futex_wait) return wait_on_futex(number, a, b, c, d, e, f);
  if (interest != Interest::none)
    return watch(interest, __builtin_return_address(0), number, a, b, c, d, e, f);
  // A tail call, which vfork and clone depend on.
  return LIBSTAT_NEXT(syscall)(number, a, b, c, d, e, f);
}

LIBSTAT_COMMON_WORD(syscall);

}  // namespace libstat
