// What to do before the program gives up rights that the shim has been using.
#pragma once

#include <linux/filter.h>

namespace libstat::confinement {

// It may no longer be able to open or grow the trace.
void before_losing_trace();

// A null filter stands for strict mode. Returns the handle for after_seccomp().
unsigned before_seccomp(const sock_fprog* filter);
void after_seccomp(unsigned handle, bool installed);

void before_losing_cycle_counter();

}  // namespace libstat::confinement
