#include "shim/platform/descriptors.h"

#include "shim/platform/atomic.h"
#include "shim/platform/kernel.h"

namespace libstat {
namespace {

int loan_count;
int change_count;
int held_up_count;
const void* last_changer;
uint64_t last_change_ns, quiet_from_ns;
// A signal handler must not wait for the thread that it interrupted.
constinit thread_local int own_loans = 0;
constinit thread_local int own_changes = 0;

constexpr timespec kNap{0, 20 * kMicrosecond};

void await_others(const int& count, int own, int naps) {
  for (; load(count) > own && naps > 0; naps--) Kernel::call(SYS_nanosleep, &kNap, nullptr);
}

}  // namespace

DescriptorLoan::DescriptorLoan() {
  if (!counted_) return;
  own_loans++;
  fetch_add(loan_count, 1);
  // New changes now wait. One that outlasts this is blocked in the kernel, past taking its descriptor.
  if (own_loans == 1) await_others(change_count, own_changes, 200);
}

DescriptorLoan::~DescriptorLoan() {
  if (!counted_) return;
  fetch_add(loan_count, -1);
  own_loans--;
}

bool DescriptorLoan::would_intrude() {
  if (__libc_single_threaded != 0 || load(last_changer) == __builtin_thread_pointer()) return false;
  return load(change_count) > own_changes || now_ns() < load(quiet_from_ns);
}

void DescriptorLoan::await_quiet() const {
  for (int naps = 500; counted_ && naps > 0 && load(held_up_count) == 0 && would_intrude(); naps--) {
    Kernel::call(SYS_nanosleep, &kNap, nullptr);
  }
}

void begin_descriptor_change(int lowest) {
  const uint64_t start_ns = now_ns();
  // A program counts on getting a standard stream back, or the first free number if it keeps asking for it.
  const bool is_counted_on =
      lowest <= 2 || (lowest == 3 && start_ns - load(last_change_ns) < 5 * kMillisecond);
  store(last_changer, __builtin_thread_pointer());
  store(last_change_ns, start_ns);
  raise_to(quiet_from_ns, start_ns + (is_counted_on ? 20 * kMillisecond : 100 * kMicrosecond));
  for (int tries = 0;; tries++) {
    own_changes++;
    fetch_add(change_count, 1);
    if (load(loan_count) <= own_loans || tries == 50) return;
    end_descriptor_change();
    fetch_add(held_up_count, 1);
    await_others(loan_count, own_loans, 100);
    fetch_add(held_up_count, -1);
  }
}

void end_descriptor_change() {
  if (own_changes == 0) return;
  fetch_add(change_count, -1);
  own_changes--;
}

void abandon_descriptor_changes() {
  while (own_changes > 0) end_descriptor_change();
}

void forget_descriptor_changes() {
  abandon_descriptor_changes();
  if (load(last_changer) == __builtin_thread_pointer()) store(quiet_from_ns, 0);
}

void reset_descriptors_after_fork() {
  loan_count = own_loans;
  change_count = held_up_count = own_changes = 0;
  quiet_from_ns = 0;
}

}  // namespace libstat
