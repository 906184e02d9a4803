#include "shim/process/confinement.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>

#include "shim/format/placement.h"
#include "shim/platform/seccomp.h"
#include "shim/process/environment.h"
#include "shim/timeline/timeline.h"

namespace libstat::confinement {
namespace {

void prepare(bool map_ahead) {
  Thread* thread = current_thread();
  if (thread == nullptr) return;
  Work work(*thread);
  trace::prepare_for_restriction(map_ahead);
  // /proc may be out of reach afterwards.
  timeline::sample_last(work);
}

// Filters outlive exec, and the new image knows nothing of them.
bool permits_whole_shim() {
  constexpr long kCalls[] = {
      SYS_brk,        SYS_clock_gettime, SYS_close,          SYS_futex,           SYS_getcwd,
      SYS_geteuid,    SYS_getpid,        SYS_getppid,        SYS_getrusage,       SYS_gettid,
      SYS_lseek,      SYS_mincore,       SYS_mprotect,       SYS_mremap,          SYS_munmap,
      SYS_nanosleep,  SYS_newfstatat,    SYS_pread64,        SYS_prlimit64,       SYS_read,
      SYS_readlinkat, SYS_rt_sigpending, SYS_rt_sigprocmask, SYS_rt_sigtimedwait, SYS_sched_getaffinity,
      SYS_tgkill};
  constexpr long kAdvice[] = {MADV_WIPEONFORK, MADV_NOHUGEPAGE, MADV_HUGEPAGE};
  constexpr long kSomeDescriptor = 3;
  return std::ranges::all_of(kCalls, [](long number) { return seccomp::permits(number, {}); }) &&
         seccomp::permits(SYS_openat, {AT_FDCWD, 0, format::kTraceOpenFlags}) &&
         seccomp::permits(SYS_write, {kSomeDescriptor}) &&
         seccomp::permits(SYS_fcntl, {kSomeDescriptor, F_OFD_SETLK}) &&
         seccomp::permits(SYS_prctl, {PR_GET_NAME}) &&
         seccomp::permits(SYS_mmap, {0, 0, PROT_READ | PROT_WRITE, MAP_SHARED, kSomeDescriptor}) &&
         std::ranges::all_of(kAdvice, [](long advice) {
           return seccomp::permits(SYS_madvise, {0, 0, advice});
         });
}

}  // namespace

void before_losing_trace() {
  prepare(false);
}

unsigned before_seccomp(const sock_fprog* filter) {
  prepare(true);
  const unsigned handle = seccomp::remember(filter);
  // libc's clock falls back to the system call on some machines.
  if (!seccomp::permits(SYS_clock_gettime, {CLOCK_MONOTONIC})) clocks.precise = CLOCK_MONOTONIC_COARSE;
  if (filter == nullptr) clocks.has_ticks = false;
  return handle;
}

void after_seccomp(unsigned handle, bool installed) {
  if (!installed) return seccomp::forget(handle);
  if (trace::process != nullptr && !permits_whole_shim()) environment::keep_children_out();
}

void before_losing_cycle_counter() {
  clocks.precise = CLOCK_MONOTONIC_COARSE;
  clocks.has_ticks = false;
  if (current_thread() != nullptr) environment::keep_children_out();
}

}  // namespace libstat::confinement
