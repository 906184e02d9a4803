#include "shim/platform/kernel.h"

#include "shim/format/file.h"
#include "shim/platform/seccomp.h"

namespace libstat {

long Kernel::call_with_words(long number, long a, long b, long c, long d, long e, long f) {
  if (seccomp::confined && !seccomp::permits(number, {a, b, c, d, e, f})) {
    seccomp::refused_a_call = true;
    return -EPERM;
  }
  return arch::system_call(number, a, b, c, d, e, f);
}

uint64_t cpu_clock_ns(clockid_t clock) {
  timespec time{};
  return Kernel::call(SYS_clock_gettime, clock, &time) == 0 ? nanoseconds(time) : format::kUnknown;
}

}  // namespace libstat
