// Standing between a program and whoever signals it, so that neither can tell.
#pragma once

#include <sys/resource.h>

#include <csignal>

#include "reporter/launch/fork.h"

namespace libstat {

// While this exists, signals do not act on this process, but are kept for the program.
class SignalRelay {
 public:
  SignalRelay();
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

  // Puts back the mask and dispositions that this process was given.
  void restore() const;

  // Returns the wait status once `program` has ended. Until then it gets each signal that was sent to this
  // process and not to it as well, and this process stops when it does.
  int wait_for(pid_t program, const Fork& witness, rusage& usage);

  // A signal that asks a process to end, if one came, or 0.
  [[nodiscard]] int interruption() const { return interruption_; }

 private:
  sigset_t all_{};
  sigset_t given_mask_{};
  struct sigaction given_child_action_ {};
  int interruption_ = 0;
};

// The body of the witness: an idle member of our process group, with every signal blocked. Nothing in a
// signal says whether it went to the whole group, and so to the program; but the witness then has it too.
void witness_signals(int socket);

// Ends this process by `signal`, leaving no core.
[[noreturn]] void die_by(int signal);

}  // namespace libstat
