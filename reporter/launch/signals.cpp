#include "reporter/launch/signals.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstring>

#include "reporter/files.h"

namespace libstat {
namespace {

sigset_t only(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  return set;
}

bool take_pending(const sigset_t& signals) {
  const timespec no_wait{};
  return sigtimedwait(&signals, nullptr, &no_wait) > 0;
}

void take_default_action(int signal) {
  const auto handler = std::signal(signal, SIG_DFL);
  const sigset_t set = only(signal);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  sigprocmask(SIG_BLOCK, &set, nullptr);
  std::signal(signal, handler);
}

bool witness_has(const Fork& witness, int signal) {
  bool pending = false;
  return send(witness.socket.get(), &signal, sizeof signal, MSG_NOSIGNAL) > 0 &&
         recv(witness.socket.get(), &pending, sizeof pending, 0) > 0 && pending;
}

// The kernel signals a group's newest members first, so the witness is never behind us.
bool went_to_group(const Fork& witness, int signal) {
  siginfo_t stopped{};
  waitid(P_PID, static_cast<id_t>(witness.pid), &stopped, WSTOPPED | WNOHANG);
  if (stopped.si_pid != 0) {
    kill(witness.pid, SIGCONT);
    witness_has(witness, SIGCONT);
  }
  return witness_has(witness, signal);
}

}  // namespace

SignalRelay::SignalRelay() {
  sigfillset(&all_);
  sigprocmask(SIG_BLOCK, &all_, &given_mask_);
  // With SIGCHLD ignored, the kernel would discard the program's status.
  const struct sigaction default_action {};
  sigaction(SIGCHLD, &default_action, &given_child_action_);
}

SignalRelay::~SignalRelay() {
  while (take_pending(all_)) {
  }
  restore();
}

void SignalRelay::restore() const {
  sigaction(SIGCHLD, &given_child_action_, nullptr);
  sigprocmask(SIG_SETMASK, &given_mask_, nullptr);
}

int SignalRelay::wait_for(pid_t program, const Fork& witness, rusage& usage) {
  bool asked_to_stop = false;
  for (;;) {
    int status = 0;
    const pid_t changed = wait4(program, &status, WNOHANG | WUNTRACED, &usage);
    if (changed < 0) throw_system_error("cannot wait for the program");
    if (changed > 0 && !WIFSTOPPED(status)) return status;
    // Whoever sent SIGSTOP to the program alone will not think to continue us.
    if (changed > 0 && (WSTOPSIG(status) != SIGSTOP || asked_to_stop)) take_default_action(WSTOPSIG(status));

    siginfo_t sent{};
    const int signal = sigwaitinfo(&all_, &sent);
    if (signal < 0 || (signal == SIGCHLD && sent.si_code > 0)) continue;
    if (signal == SIGTSTP || signal == SIGCONT) asked_to_stop = signal == SIGTSTP;
    if (signal == SIGINT || signal == SIGTERM) interruption_ = signal;
    if (went_to_group(witness, signal) && getpgid(program) == getpgrp()) continue;
    if (sent.si_code == SI_QUEUE) {
      sigqueue(program, signal, sent.si_value);
    } else {
      kill(program, signal);
    }
  }
}

void witness_signals(int socket) {
  // Under our name it would share what `pkill statreport` sends, which would then pass for the group's.
  prctl(PR_SET_NAME, "signal-witness");
  std::memset(program_invocation_name, ' ', std::strlen(program_invocation_name));
  close_descriptors([socket](int fd) { return fd == socket; });
  for (int signal = 0; recv(socket, &signal, sizeof signal, 0) > 0;) {
    const bool pending = take_pending(only(signal));
    send(socket, &pending, sizeof pending, MSG_NOSIGNAL);
  }
}

void die_by(int signal) {
  prctl(PR_SET_DUMPABLE, 0);
  take_default_action(signal);
  // The first process of a container is immune, so it answers as a shell would.
  _exit(128 + signal);
}

}  // namespace libstat
