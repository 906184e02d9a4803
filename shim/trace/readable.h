#pragma once

#include <csignal>

#include "shim/platform/pages.h"
#include "shim/platform/seccomp.h"
#include "shim/trace/thread.h"

namespace libstat {

// Whether a word can be read. `stack_pointer` is one that the thread really has, or had on the way here.
inline bool is_readable(uintptr_t address, uintptr_t stack_pointer) {
  if (stack_pointer >= local.stack_low && address >= stack_pointer && address < local.stack_high) return true;
  // The kernel reads the mask before it rejects `how`.
  return address != 0 && Kernel::call(SYS_rt_sigprocmask, -1, address, nullptr, sizeof(uint64_t)) == -EINVAL;
}

// For an argument of the program's, which the kernel would refuse with EFAULT.
inline bool is_readable(const void* argument) {
  const uintptr_t address = address_of(argument);
  return seccomp::confined ? address != 0 : is_readable(address, address_of(__builtin_frame_address(0)));
}

}  // namespace libstat
