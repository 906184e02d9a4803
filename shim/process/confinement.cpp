#include "shim/process/confinement.h"

#include "shim/platform/pages.h"
#include "shim/platform/seccomp.h"
#include "shim/process/environment.h"
#include "shim/stacks/frames.h"
#include "shim/timeline/timeline.h"
#include "shim/trace/file.h"

namespace libstat::confinement {

void before_losing_trace() {
  Thread* thread = current_thread();
  if (thread == nullptr) return;
  timeline::offer_farewell(*thread);
  trace::keep_reserve();
}

void before_limiting_files(uint64_t limit_bytes) {
  if (current_thread() != nullptr && limit_bytes < load(trace::header->used_bytes) + trace::kReserveBytes)
    trace::keep_reserve();
}

void before_seccomp() {
  before_losing_trace();
  if (Thread* thread = current_thread(); thread != nullptr) {
    const Work work(*thread);
    trace::map_ahead();
    warm_up_unwinders();
  }
}

unsigned learn_filter(const sock_fprog* filter) {
  const unsigned handle = seccomp::remember(filter);
  // libc's clock falls back to the system call on some machines.
  if (!seccomp::permits(SYS_clock_gettime, {CLOCK_MONOTONIC})) use_coarse_clock();
  if (filter == nullptr) clocks.has_ticks = false;
  return handle;
}

void after_seccomp() {
  if (const uint64_t refused = seccomp::refused_calls(); refused != 0 && trace::process != nullptr)
    environment::pass_on_refusals(refused);
}

void after_locking_memory() {
  store(memory_is_locked, true);
  unlock_own_mappings();
  trace::unlock_views();
}

void before_losing_cycle_counter() {
  use_coarse_clock();
  clocks.has_ticks = false;
}

}  // namespace libstat::confinement
