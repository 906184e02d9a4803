#include "shim/process/confinement.h"

#include "shim/platform/seccomp.h"
#include "shim/process/environment.h"
#include "shim/stacks/frames.h"
#include "shim/timeline/timeline.h"

namespace libstat::confinement {
namespace {

void prepare(bool map_ahead) {
  Thread* thread = current_thread();
  if (thread == nullptr) return;
  Work work(*thread);
  trace::prepare_for_restriction(map_ahead);
  if (map_ahead) warm_up_unwinders();
  // /proc may be out of reach afterwards.
  timeline::sample_last(work);
}

}  // namespace

void before_losing_trace() {
  prepare(false);
}

unsigned before_seccomp(const sock_fprog* filter) {
  prepare(true);
  const unsigned handle = seccomp::remember(filter);
  // libc's clock falls back to the system call on some machines.
  if (!seccomp::permits(SYS_clock_gettime, {CLOCK_MONOTONIC})) use_coarse_clock();
  if (filter == nullptr) clocks.has_ticks = false;
  return handle;
}

void after_seccomp(unsigned handle, bool installed) {
  if (!installed) return seccomp::forget(handle);
  if (const uint64_t refused = seccomp::refused_calls(); refused != 0 && trace::process != nullptr)
    environment::pass_on_refusals(refused);
}

void before_losing_cycle_counter() {
  use_coarse_clock();
  clocks.has_ticks = false;
}

}  // namespace libstat::confinement
