#include "reporter/tracing/tracee.h"

#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <thread>

#include "reporter/error.h"
#include "reporter/tracing/process_handle.h"
#include "reporter/tracing/registers.h"

namespace libstat {
namespace {

constexpr std::chrono::seconds kStopPatience{3};
constexpr std::chrono::microseconds kStopPollInterval{100};

// The tid is 0 if there is nothing to report yet. Empty if there is no such tracee.
std::optional<TraceeEvent> look_at_tracee(idtype_t which, pid_t tid, int flags) {
  siginfo_t info{};
  if (TEMP_FAILURE_RETRY(waitid(which, static_cast<id_t>(tid), &info, WEXITED | __WALL | WNOWAIT | flags)) !=
      0)
    return std::nullopt;
  if (info.si_pid == 0 || info.si_code == CLD_TRAPPED)
    return TraceeEvent{info.si_pid, false, info.si_status >> 8, info.si_status & 0xff};
  // Only now does its real parent hear of it.
  waitpid(info.si_pid, nullptr, __WALL);
  return TraceeEvent{info.si_pid, true};
}

void prepare_to_continue(const TraceeEvent& stop) {
  // After an exec that changed the thread's id, the kernel refuses every request until the stop is collected.
  siginfo_t info{};
  if (stop.ptrace_event != 0) waitid(P_PID, static_cast<id_t>(stop.tid), &info, WSTOPPED | WNOHANG | __WALL);
  if (stop.ptrace_event == 0 || stop.ptrace_event == PTRACE_EVENT_STOP) restart_interrupted_call(stop.tid);
}

}  // namespace

std::optional<TraceeEvent> next_tracee_event() {
  return look_at_tracee(P_ALL, 0, 0);
}

TraceeEvent await_tracee(pid_t tid, Deadline deadline) {
  for (;;) {
    const auto event = look_at_tracee(P_PID, tid, WNOHANG);
    if (event && event->tid != 0) return *event;
    // The end of a main thread is not reported while others remain.
    if (!event || ThreadStatus(tid).has_ended()) return {tid, true};
    if (std::chrono::steady_clock::now() > deadline) {
      throw Error(fmt::format("thread {} did not stop in {}s, and may be waiting for a disk; try again", tid,
                              kStopPatience.count()));
    }
    std::this_thread::sleep_for(kStopPollInterval);
  }
}

Deadline deadline_to_stop() {
  return std::chrono::steady_clock::now() + kStopPatience;
}

void resume_tracee(const TraceeEvent& stop) {
  prepare_to_continue(stop);
  const bool is_job_stop = stop.ptrace_event == PTRACE_EVENT_STOP && stop.signal != SIGTRAP;
  ptrace(is_job_stop ? PTRACE_LISTEN : PTRACE_CONT, stop.tid, nullptr, long{stop.signal_to_deliver()});
}

void release_tracee(const TraceeEvent& stop) {
  prepare_to_continue(stop);
  ptrace(PTRACE_DETACH, stop.tid, nullptr, long{stop.signal_to_deliver()});
}

std::string explain_refusal(pid_t tid, int error) {
  const ThreadStatus status(tid);
  if (const uint64_t tracer = status.number("TracerPid"); tracer != 0 && error == EPERM)
    return fmt::format("pid {} is tracing it already; detach that debugger or tracer first", tracer);
  // The levels are in the kernel's Documentation/admin-guide/LSM/Yama.rst.
  constexpr int kYamaForbidsAll = 3;
  int yama_level = 0;
  std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> yama_level;
  if (yama_level == kYamaForbidsAll)
    return "kernel.yama.ptrace_scope is 3, which forbids ptrace; lower it in /etc/sysctl.d and reboot";
  if (geteuid() != 0 && status.number("Uid") != geteuid()) return "it belongs to another user; use sudo";
  if (geteuid() != 0 && yama_level != 0) {
    return fmt::format("kernel.yama.ptrace_scope is {}; use sudo, or `sysctl kernel.yama.ptrace_scope=0`",
                       yama_level);
  }
  return fmt::format(
      "ptrace: {}; a process that changed its user or is not dumpable needs CAP_SYS_PTRACE: use sudo, or "
      "start the container with --cap-add SYS_PTRACE",
      std::strerror(error));
}

}  // namespace libstat
