// The shim keeps no descriptor open, but it borrows one for some microseconds to read /proc or grow the
// trace. In that time another thread must not close or replace it, and should not find its number taken.
#pragma once

#include <sys/single_threaded.h>

#include <climits>

namespace libstat {

class DescriptorLoan {
 public:
  DescriptorLoan();
  DescriptorLoan(const DescriptorLoan&) = delete;
  DescriptorLoan& operator=(const DescriptorLoan&) = delete;
  ~DescriptorLoan();

  // True if another thread has just closed a descriptor, and may count on getting its number back.
  // That thread can borrow safely itself, so work that can wait should be left to it.
  static bool would_intrude();
  // For work that cannot be left: waits until that thread is held up before its next close, or has stopped.
  void await_quiet() const;

 private:
  bool counted_ = __libc_single_threaded == 0;
};

// Around a call of the program's that closes, replaces or copies descriptors it may not own.
// `lowest` is the lowest number that it frees.
void begin_descriptor_change(int lowest = INT_MAX);
void end_descriptor_change();
// The thread has jumped out of such a call.
void abandon_descriptor_changes();
// The thread has ended, perhaps by cancellation inside one.
void forget_descriptor_changes();
void reset_descriptors_after_fork();

}  // namespace libstat
