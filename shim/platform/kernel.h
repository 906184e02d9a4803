// The shim's own system calls and clocks. They leave errno alone, are not cancellation points, pass
// through nobody's hooks, and respect the program's seccomp filters.
#pragma once

#include <sys/syscall.h>
#include <sys/time.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <ctime>
#include <type_traits>

#include "shim/format/host_clock.h"
#include "shim/platform/arch.h"

namespace libstat {

struct Kernel {
  // Returns -errno on failure.
  static long call(long number, auto... arguments) { return call_with_words(number, word(arguments)...); }

 private:
  static long call_with_words(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0,
                              long f = 0);

  template <class T>
  static long word(T argument) {
    if constexpr (std::is_pointer_v<T> || std::is_null_pointer_v<T>) {
      return reinterpret_cast<long>(argument);
    } else {
      return static_cast<long>(argument);
    }
  }
};

inline constexpr uint64_t kMicrosecond = 1000;
inline constexpr uint64_t kMillisecond = 1000 * kMicrosecond;
inline constexpr uint64_t kSecond = 1000 * kMillisecond;

inline uint64_t nanoseconds(const timespec& time) {
  return static_cast<uint64_t>(time.tv_sec) * kSecond + static_cast<uint64_t>(time.tv_nsec);
}

inline uint64_t nanoseconds(const timeval& time) {
  return static_cast<uint64_t>(time.tv_sec) * kSecond + static_cast<uint64_t>(time.tv_usec) * kMicrosecond;
}

struct Clocks {
  int (*read)(clockid_t, timespec*) = nullptr;  // not by name, since a preload may fake it
  // The coarse clock needs neither a system call nor the cycle counter, which a sandbox may forbid.
  clockid_t precise = CLOCK_MONOTONIC;
  uint64_t floor_ns = 0;  // the coarse clock lags, and time must not run backwards
  format::ClockShift shift;
  bool has_ticks = true;
  uint64_t read_cost_ns = 0;
};
inline constinit Clocks clocks;

inline uint64_t read_clock(clockid_t clock) {
  timespec now;
  clocks.read(clock, &now);
  return nanoseconds(now);
}
inline uint64_t now_ns() {
  return std::max(read_clock(clocks.precise) - clocks.shift.monotonic_ns, clocks.floor_ns);
}
inline bool is_clock_precise() {
  return clocks.precise == CLOCK_MONOTONIC;
}
inline void use_coarse_clock() {
  clocks.floor_ns = now_ns();
  clocks.precise = CLOCK_MONOTONIC_COARSE;
}
inline uint64_t coarse_now_ns() {
  return read_clock(CLOCK_MONOTONIC_COARSE) - clocks.shift.monotonic_ns;
}

// format::kUnknown if it cannot be read.
uint64_t cpu_clock_ns(clockid_t clock);

// False also if the word cannot be read. The kernel reads it, so that cannot fault.
bool word_holds(const void* address, uint32_t value);

inline int32_t current_pid() {
  return static_cast<int32_t>(Kernel::call(SYS_getpid));
}

// Keeps the program's floating-point flags and traps apart from the shim's arithmetic.
class FloatScope {
 public:
  FloatScope() = default;
  FloatScope(const FloatScope&) = delete;
  FloatScope& operator=(const FloatScope&) = delete;
  ~FloatScope() { arch::leave_float(saved_); }

 private:
  arch::FloatState saved_ = arch::enter_float();
};

}  // namespace libstat
