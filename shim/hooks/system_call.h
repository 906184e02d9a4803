// syscall() can stand in for any hooked call. system_call.cpp hands each to the file that knows it.
#pragma once

#include <array>

#include "shim/hooks/next.h"

namespace libstat {

struct SystemCall {
  long number;
  std::array<long, 6> arguments;

  long operator()() const {
    const auto& [a, b, c, d, e, f] = arguments;
    return reinterpret_cast<long (*)(long, ...)>(next_address(Symbol::syscall))(number, a, b, c, d, e, f);
  }
};

// Each makes the call.
long watch_mapping_call(const SystemCall& call, const void* caller);  // mmap, munmap
long watch_child_call(const SystemCall& call);                        // execve, execveat, wait4
long watch_signal_call(const SystemCall& call);                       // rt_sigaction, rt_sigprocmask
long watch_restricting_call(const SystemCall& call);

}  // namespace libstat
