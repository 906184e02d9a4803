#include "shim/platform/lock.h"

#include <linux/futex.h>
#include <sys/single_threaded.h>

#include "shim/platform/atomic.h"

namespace libstat {

bool Lock::acquire(uint64_t patience_ns) {
  const void* self = __builtin_thread_pointer();
  if (__libc_single_threaded != 0 && state_ == kFree) {
    store(state_, kHeld);
  } else if (!replace(state_, kFree, kHeld) && (load(holder_) == self || !wait(patience_ns))) {
    return false;
  }
  store(holder_, self);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return true;
}

bool Lock::wait(uint64_t patience_ns) {
  if (load(waited_ns_) >= patience_ns) return false;
  for (int spins = 0; spins < 50; spins++) {
    arch::relax();
    if (load(state_) == kFree && replace(state_, kFree, kHeld)) return true;
  }
  // Counted in naps, so that time in which the whole process was stopped does not use up the patience.
  constexpr timespec kNap{0, kMillisecond};
  for (uint64_t waited_ns = 0; waited_ns < patience_ns;) {
    if (std::atomic_ref(state_).exchange(kAwaited) == kFree) return true;
    const long woken = Kernel::call(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kAwaited, &kNap);
    waited_ns += woken == -ETIMEDOUT ? kMillisecond : kMicrosecond;
  }
  store(waited_ns_, patience_ns);
  return false;
}

void Lock::release() {
  store(holder_, nullptr);
  store(waited_ns_, 0);
  if (__libc_single_threaded != 0) {
    store(state_, kFree);
  } else if (std::atomic_ref(state_).exchange(kFree) == kAwaited) {
    Kernel::call(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1);
  }
}

}  // namespace libstat
