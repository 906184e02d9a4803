// The calls by which a program restricts itself, and syscall(), which can stand in for any hooked call.
#include <linux/futex.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <cstring>

#include "shim/hooks/next.h"
#include "shim/process/confinement.h"
#include "shim/start.h"
#include "shim/sync/waits.h"

namespace libstat {
namespace {

template <class Install>
long confine(bool strict, long filter, Install install) {
  // Libraries probe the kernel with a null filter.
  if (!strict && filter == 0) return install();
  const unsigned handle =
      confinement::before_seccomp(strict ? nullptr : reinterpret_cast<const sock_fprog*>(filter));
  const long result = install();
  confinement::after_seccomp(handle, result >= 0);
  return result;
}

template <class Call>
long control_process(long option, long a, long b, Call call) {
  if (static_cast<int>(option) == PR_SET_SECCOMP)
    return confine(static_cast<int>(a) == SECCOMP_MODE_STRICT, b, call);
  if (static_cast<int>(option) == PR_SET_TSC && static_cast<int>(a) == PR_TSC_SIGSEGV)
    confinement::before_losing_cycle_counter();
  const long result = call();
  if (Thread* thread = static_cast<int>(option) == PR_SET_NAME && result == 0 ? current_thread() : nullptr;
      thread != nullptr) {
    std::strncpy(thread->record->name, reinterpret_cast<const char*>(a), sizeof thread->record->name - 1);
  }
  return result;
}

// Only root can become another user, and many programs set the user that they already are.
void before_changing_user(long user) {
  if (static_cast<int>(user) > 0 && current_thread() != nullptr && Kernel::call(SYS_geteuid) == 0)
    confinement::before_losing_trace();
}

void before_setting_limit(long resource, long limit) {
  if (limit == 0 ||
      (static_cast<int>(resource) != RLIMIT_FSIZE && static_cast<int>(resource) != RLIMIT_NOFILE))
    return;
  constexpr rlim_t kFewFiles = 64;
  constexpr rlim_t kSmallFileBytes = 16 << 20;
  if (reinterpret_cast<const rlimit*>(limit)->rlim_cur <
      (static_cast<int>(resource) == RLIMIT_FSIZE ? kSmallFileBytes : kFewFiles)) {
    confinement::before_losing_trace();
  }
}

enum class Interest { none, futex_wait, fork, seccomp, prctl };

// Does what comes before the call, and says whether anything comes after it.
[[gnu::noinline]] Interest before_system_call(long number, long a, long b) {
  switch (number) {
    case SYS_futex:
      switch (b & FUTEX_CMD_MASK & 0xffff) {
        case FUTEX_WAIT:
        case FUTEX_WAIT_BITSET:
        case FUTEX_LOCK_PI:
        case FUTEX_WAIT_REQUEUE_PI:
          return Interest::futex_wait;
        default:
          return Interest::none;
      }
    case SYS_futex_waitv:
      return Interest::futex_wait;
#ifdef SYS_fork
    case SYS_fork:
      return Interest::fork;
#endif
    // With a new stack, or shared memory, the child cannot return through a frame of ours.
    case SYS_clone:
      return (a & (CLONE_VM | CLONE_SETTLS)) == 0 && b == 0 ? Interest::fork : Interest::none;
    case SYS_clone3: {
      const auto* arguments = reinterpret_cast<const clone_args*>(a);
      const bool forks = a != 0 && b >= CLONE_ARGS_SIZE_VER0 &&
                         (arguments->flags & (CLONE_VM | CLONE_SETTLS)) == 0 && arguments->stack == 0;
      return forks ? Interest::fork : Interest::none;
    }
    case SYS_seccomp:
      return static_cast<int>(a) == SECCOMP_SET_MODE_FILTER ||
                     (static_cast<int>(a) == SECCOMP_SET_MODE_STRICT && static_cast<int>(b) == 0)
                 ? Interest::seccomp
                 : Interest::none;
    case SYS_prctl:
      return Interest::prctl;
    case SYS_sched_yield:
      count_yield();
      break;
    case SYS_exit_group:
      image::finish(static_cast<int>(a));
      break;
    case SYS_setuid:
      before_changing_user(a);
      break;
    case SYS_setreuid:
    case SYS_setresuid:
      before_changing_user(b);
      break;
    case SYS_chroot:
    case SYS_pivot_root:
    case SYS_setns:
    case SYS_landlock_restrict_self:
      confinement::before_losing_trace();
      break;
    default:
      break;
  }
  return Interest::none;
}

}  // namespace

LIBSTAT_DECLARE_HOOK(long, syscall, (long number, long a, long b, long c, long d, long e, long f));

[[gnu::noinline]] static long watch_system_call(long number, long a, long b, long c, long d, long e, long f,
                                                Interest interest) {
  const auto call = [=] { return LIBSTAT_NEXT(syscall)(number, a, b, c, d, e, f); };
  if (interest == Interest::fork) return fork_with(call);
  if (interest == Interest::seccomp) return confine(static_cast<int>(a) == SECCOMP_SET_MODE_STRICT, c, call);
  if (interest == Interest::prctl) return control_process(a, b, c, call);
  return wait_for(SyncKind::futex, reinterpret_cast<const void*>(a), call, [](long result) {
    return result >= 0 || errno == EAGAIN || errno == ETIMEDOUT || errno == EINTR;
  });
}

long hook_syscall(long number, long a, long b, long c, long d, long e, long f) {
  const Interest interest = before_system_call(number, a, b);
  if (interest != Interest::none) return watch_system_call(number, a, b, c, d, e, f, interest);
  // A tail call, which vfork and clone depend on.
  return LIBSTAT_NEXT(syscall)(number, a, b, c, d, e, f);
}

LIBSTAT_HOOK(int, prctl, (long option, long a, long b, long c, long d)) {
  return static_cast<int>(
      control_process(option, a, b, [=] { return LIBSTAT_NEXT(prctl)(option, a, b, c, d); }));
}

// The effective user is the only argument, or the second.
#define LIBSTAT_USER_HOOK(name)                                                                   \
  LIBSTAT_HOOK(int, name, (long a, long b, long c)) {                                             \
    const bool is_second = Symbol::name == Symbol::setreuid || Symbol::name == Symbol::setresuid; \
    before_changing_user(is_second ? b : a);                                                      \
    return LIBSTAT_NEXT(name)(a, b, c);                                                           \
  }
LIBSTAT_USER_CALLS(LIBSTAT_USER_HOOK)

#define LIBSTAT_VIEW_HOOK(name)                                                      \
  LIBSTAT_HOOK(int, name, (long a, long b)) {                                        \
    if (Symbol::name != Symbol::unshare || (a & (CLONE_NEWNS | CLONE_NEWUSER)) != 0) \
      confinement::before_losing_trace();                                            \
    return LIBSTAT_NEXT(name)(a, b);                                                 \
  }
LIBSTAT_VIEW_CALLS(LIBSTAT_VIEW_HOOK)

#define LIBSTAT_LIMIT_HOOKS(suffix)                                                        \
  LIBSTAT_HOOK(int, setrlimit##suffix, (long resource, long limit)) {                      \
    before_setting_limit(resource, limit);                                                 \
    return LIBSTAT_NEXT(setrlimit##suffix)(resource, limit);                               \
  }                                                                                        \
  LIBSTAT_HOOK(int, prlimit##suffix, (long pid, long resource, long limit, long before)) { \
    before_setting_limit(resource, limit);                                                 \
    return LIBSTAT_NEXT(prlimit##suffix)(pid, resource, limit, before);                    \
  }
LIBSTAT_LIMIT_HOOKS()
LIBSTAT_LIMIT_HOOKS(64)

}  // namespace libstat
