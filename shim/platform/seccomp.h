// A seccomp filter kills on a call that it does not expect. The shim keeps a copy of each filter that the
// program installs, and runs its own calls past the copies before it makes them.
#pragma once

#include <linux/filter.h>

#include <array>

namespace libstat::seccomp {

inline bool confined = false;
inline bool refused_a_call = false;

bool permits(long number, const std::array<long, 6>& arguments);

// Call before the filter is installed. A null filter stands for strict mode, which permits nothing.
// Returns a handle for forget().
unsigned remember(const sock_fprog* filter);
// The filter was not installed after all.
void forget(unsigned handle);

}  // namespace libstat::seccomp
