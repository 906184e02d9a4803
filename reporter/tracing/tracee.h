// One thread under ptrace. It belongs to the thread that seized it, and runs on as before once that ends.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>

namespace libstat {

// The stop for a signal is never collected, so the kernel still delivers the signal if we are killed.
struct TraceeEvent {
  pid_t tid = 0;
  bool has_ended = false;
  int ptrace_event = 0;  // PTRACE_EVENT_*, or 0 for a signal on its way to the thread
  int signal = 0;

  [[nodiscard]] int signal_to_deliver() const { return ptrace_event == 0 ? signal : 0; }
};

// Waits for any tracee. Empty once there is none.
std::optional<TraceeEvent> next_tracee_event();

using Deadline = std::chrono::steady_clock::time_point;

// Waits until the thread stops or ends. Throws Error at the deadline.
TraceeEvent await_tracee(pid_t tid, Deadline deadline);

// For a thread that has been told to stop. One that sleeps in the kernel may never do so.
Deadline deadline_to_stop();

// Lets the thread go on as it would have untraced, and so leaves it stopped if its process is.
void resume_tracee(const TraceeEvent& stop);
void release_tracee(const TraceeEvent& stop);

// Why ptrace failed with `error`, and what to do about it.
std::string explain_refusal(pid_t tid, int error);

}  // namespace libstat
