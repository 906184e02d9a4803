// The reporter's way to make the system calls of shim/format. It passes by libc, where a preload such as
// libfaketime could give another time than the shim has.
#pragma once

#include <array>

#include "shim/format/host_clock.h"
#include "shim/platform/arch.h"

namespace libstat {

struct DirectKernel {
  // Returns -errno on failure.
  static long call(long number, auto... arguments) {
    const std::array<long, 6> words{(long)arguments...};
    return arch::system_call(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  }
};

// Of this process's time namespace.
inline const format::ClockShift& own_clock_shift() {
  static const auto shift = format::read_clock_shift<DirectKernel>().value_or(format::ClockShift{});
  return shift;
}

}  // namespace libstat
