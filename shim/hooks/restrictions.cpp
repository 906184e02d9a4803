// The calls by which a program restricts itself.
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <cstring>

#include "shim/hooks/system_call.h"
#include "shim/platform/seccomp.h"
#include "shim/platform/time_namespace.h"
#include "shim/process/confinement.h"
#include "shim/trace/readable.h"

namespace libstat {
namespace {

Readable probe_filter(const sock_fprog* filter) {
  const Readable answer = probe_argument(filter, sizeof *filter);
  return answer == Readable::yes ? probe_argument(filter->filter, filter->len * sizeof(sock_filter)) : answer;
}

template <class Install>
long confine(bool strict, long argument, Install install) {
  const auto* filter = strict ? nullptr : reinterpret_cast<const sock_fprog*>(argument);
  const Readable readable = strict ? Readable::yes : probe_filter(filter);
  // Libraries probe the kernel with a null filter.
  if (readable == Readable::no) return install();
  confinement::before_seccomp();
  // A filter may bind other threads too, so it is learned beforehand where that is safe.
  const unsigned handle = readable == Readable::yes ? confinement::learn_filter(filter) : 0;
  const long result = install();
  if (result < 0 && readable == Readable::yes) seccomp::forget(handle);
  if (result >= 0 && readable == Readable::unknown) confinement::learn_filter(filter);
  if (result >= 0) confinement::after_seccomp();
  return result;
}

long after_locking(long result) {
  if (result == 0) confinement::after_locking_memory();
  return result;
}

long after_joining_namespace(long result) {
  if (result == 0 && current_thread() != nullptr) follow_time_namespace(*trace::header);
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

void before_setting_limit(long resource_argument, long limit_argument) {
  constexpr rlim_t kFewFiles = 64;
  const auto resource = static_cast<int>(resource_argument);
  const auto* limit = reinterpret_cast<const rlimit*>(limit_argument);
  if ((resource != RLIMIT_FSIZE && resource != RLIMIT_NOFILE) || !is_readable(limit, sizeof *limit)) return;
  if (resource == RLIMIT_FSIZE) confinement::before_limiting_files(limit->rlim_cur);
  if (resource == RLIMIT_NOFILE && limit->rlim_cur < kFewFiles) confinement::before_losing_trace();
}

}  // namespace

long watch_restricting_call(const SystemCall& call) {
  const auto& [a, b, c, d, e, f] = call.arguments;
  switch (call.number) {
    case SYS_prctl:
      return control_process(a, b, c, call);
    case SYS_seccomp:
      if (static_cast<int>(a) == SECCOMP_SET_MODE_FILTER) return confine(false, c, call);
      // Libraries probe the kernel by giving strict mode a flag.
      return static_cast<int>(a) == SECCOMP_SET_MODE_STRICT && static_cast<int>(b) == 0
                 ? confine(true, 0, call)
                 : call();
    case SYS_mlockall:
      return after_locking(call());
    case SYS_setuid:
      before_changing_user(a);
      return call();
    case SYS_setreuid:
    case SYS_setresuid:
      before_changing_user(b);
      return call();
    default:
      confinement::before_losing_trace();
      return call.number == SYS_setns ? after_joining_namespace(call()) : call();
  }
}

LIBSTAT_HOOK(int, prctl, (long option, long a, long b, long c, long d)) {
  return static_cast<int>(
      control_process(option, a, b, [=] { return LIBSTAT_NEXT(prctl)(option, a, b, c, d); }));
}

LIBSTAT_HOOK(int, mlockall, (int flags)) {
  return static_cast<int>(after_locking(LIBSTAT_NEXT(mlockall)(flags)));
}

// The effective user is the only argument, or the second.
#define LIBSTAT_USER_HOOK(name)                                                                   \
  LIBSTAT_HOOK(int, name, (long a, long b, long c)) {                                             \
    const bool is_second = Symbol::name == Symbol::setreuid || Symbol::name == Symbol::setresuid; \
    before_changing_user(is_second ? b : a);                                                      \
    return LIBSTAT_NEXT(name)(a, b, c);                                                           \
  }
LIBSTAT_USER_CALLS(LIBSTAT_USER_HOOK)

#define LIBSTAT_VIEW_HOOK(name)                                                                        \
  LIBSTAT_HOOK(int, name, (long a, long b)) {                                                          \
    if (Symbol::name != Symbol::unshare || (a & (CLONE_NEWNS | CLONE_NEWUSER)) != 0)                   \
      confinement::before_losing_trace();                                                              \
    const int result = LIBSTAT_NEXT(name)(a, b);                                                       \
    return Symbol::name == Symbol::setns ? static_cast<int>(after_joining_namespace(result)) : result; \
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
