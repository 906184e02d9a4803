// For work that must not be interrupted, or that needs more stack than the program may have left.
//
// It runs on a private stack with signals blocked, so the thread cannot be suspended, cancelled or leave by
// longjmp in the middle. That costs two system calls. It excludes no other thread: see TryLock.
#pragma once

#include "shim/platform/atomic.h"

namespace libstat {

// False, with nothing done, if there is no stack to spare. Sections may nest. Where a sandbox does not let us
// block signals, the work runs on the caller's stack, if `is_optional` is false.
bool run_critical_section(void (*function)(const void*), const void* argument, bool is_optional);

template <class Function>
bool critical_section(const Function& function, bool is_optional = false) {
  return run_critical_section([](const void* work) { (*static_cast<const Function*>(work))(); }, &function,
                              is_optional);
}

// From now on, every private stack is a mapping.
void avoid_static_stack();

// A lock that nobody waits for. It is held only inside a critical section, so it is always let go.
class TryLock {
 public:
  // False, with nothing done, if another thread holds it.
  template <class Function>
  bool run(const Function& function) {
    bool has_run = false;
    if (load(is_held_)) return false;
    critical_section([&] {
      if (!replace(is_held_, false, true)) return;
      function();
      has_run = true;
      store(is_held_, false);
    });
    return has_run;
  }

 private:
  bool is_held_ = false;
};

}  // namespace libstat
