#pragma once

#include <csignal>

#include "shim/trace/thread.h"

namespace libstat {

// Whether a word can be read. `stack_pointer` is one that the thread really has, or had on the way here.
inline bool is_readable(uintptr_t address, uintptr_t stack_pointer) {
  if (stack_pointer >= local.stack_low && address >= stack_pointer && address < local.stack_high) return true;
  // The kernel reads the mask before it rejects `how`.
  return address != 0 && Kernel::call(SYS_rt_sigprocmask, -1, address, nullptr, sizeof(uint64_t)) == -EINVAL;
}

}  // namespace libstat
