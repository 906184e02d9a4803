#include "shim/platform/time_namespace.h"

#include "shim/platform/kernel.h"

namespace libstat {
namespace {

bool is_same_moment(uint64_t time_ns, uint64_t other_ns) {
  return time_ns - other_ns + kMillisecond < 2 * kMillisecond;
}

// The wall clock is the same in every namespace. A step of it, or a suspension, only costs a look at /proc.
bool clocks_agree_with(const format::FileHeader& run) {
  if (!is_clock_precise()) return false;
  const uint64_t time_ns = now_ns();
  return is_same_moment(read_clock(CLOCK_REALTIME) - run.start_unix_ns, time_ns - run.start_ns) &&
         is_same_moment(read_clock(CLOCK_BOOTTIME) - clocks.shift.boot_ns, time_ns);
}

}  // namespace

bool follow_time_namespace(const format::FileHeader& run) {
  if (clocks_agree_with(run)) return false;
  const int64_t before_ns = clocks.shift.monotonic_ns;
  clocks.shift = format::read_clock_shift<Kernel>().value_or(clocks.shift);
  return clocks.shift.monotonic_ns != before_ns;
}

}  // namespace libstat
