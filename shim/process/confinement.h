// What to do before the program gives up rights that the shim has been using.
#pragma once

#include <linux/filter.h>

#include <cstdint>

namespace libstat::confinement {

// It may no longer be able to read /proc, or to open or grow the trace.
void before_losing_trace();
void before_limiting_files(uint64_t limit_bytes);

void before_seccomp();
// A null filter stands for strict mode. Returns a handle for seccomp::forget().
unsigned learn_filter(const sock_fprog* filter);
// The filter is installed.
void after_seccomp();

// The shim's memory must not use up the limit that the program locks its own under.
void after_locking_memory();

void before_losing_cycle_counter();

}  // namespace libstat::confinement
