#pragma once

#include <csignal>

#include "shim/platform/kernel.h"

namespace libstat {

// Keeps the program's handlers from running on this thread, or from jumping out of our work, while it lives.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    const uint64_t all = UINT64_MAX;
    is_blocked_ = Kernel::call(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before_, sizeof before_) == 0;
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() {
    if (is_blocked_) Kernel::call(SYS_rt_sigprocmask, SIG_SETMASK, &before_, nullptr, sizeof before_);
  }
  explicit operator bool() const { return is_blocked_; }

 private:
  uint64_t before_ = 0;
  bool is_blocked_;
};

}  // namespace libstat
