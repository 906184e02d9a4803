// A seccomp filter kills on a call that it does not expect. The shim keeps a copy of each filter that the
// program installs, and runs its own calls past the copies before it makes them.
#pragma once

#include <linux/filter.h>

#include <array>
#include <cstdint>

namespace libstat::seccomp {

inline bool confined = false;
inline bool refused_a_call = false;

bool permits(long number, const std::array<long, 6>& arguments);

// Filters outlive exec. This is a bit for each call of the shim's that they forbid, for the next image to
// inherit.
uint64_t refused_calls();
void inherit(uint64_t refused);
inline uint64_t inherited_refusals = 0;

// Call before the filter is installed. A null filter stands for strict mode, which permits nothing.
// Returns a handle for forget().
unsigned remember(const sock_fprog* filter);
// The filter was not installed after all.
void forget(unsigned handle);

}  // namespace libstat::seccomp
