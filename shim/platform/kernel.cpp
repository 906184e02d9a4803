#include "shim/platform/kernel.h"

#include <linux/futex.h>

#include "shim/format/file.h"
#include "shim/platform/seccomp.h"

namespace libstat {
namespace {

// Apart, so that a call outside a sandbox needs next to no stack.
[[gnu::noinline]] long call_if_permitted(long number, long a, long b, long c, long d, long e, long f) {
  if (seccomp::permits(number, {a, b, c, d, e, f})) return arch::system_call(number, a, b, c, d, e, f);
  seccomp::refused_a_call = true;
  return -EPERM;
}

}  // namespace

long Kernel::call_with_words(long number, long a, long b, long c, long d, long e, long f) {
  return seccomp::confined ? call_if_permitted(number, a, b, c, d, e, f)
                           : arch::system_call(number, a, b, c, d, e, f);
}

bool word_holds(const void* address, uint32_t value) {
  // This compares, and then wakes and moves no waiters. Any other error is a sandbox's.
  const long result = Kernel::call(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, address, value);
  return result != -EAGAIN && result != -EFAULT;
}

uint64_t cpu_clock_ns(clockid_t clock) {
  timespec time{};
  return Kernel::call(SYS_clock_gettime, clock, &time) == 0 ? nanoseconds(time) : format::kUnknown;
}

}  // namespace libstat
