#include "reporter/scan/exit_scanner.h"

#include <sys/prctl.h>
#include <sys/socket.h>

#include <climits>
#include <csignal>

#include "reporter/error.h"
#include "reporter/scan/scan.h"
#include "reporter/scan/spare_memory.h"
#include "reporter/tracing/exits.h"

namespace libstat::scan {
namespace {

struct FollowRequest {
  pid_t program;
  char trace_path[PATH_MAX];
};

// A signal for the program's group or service must leave this process to see it end.
void stand_apart(int socket) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  prctl(PR_SET_NAME, "leak-scanner");
  setsid();
  close_descriptors([socket](int fd) { return fd == socket; });
  volunteer_for_oom_kill();
}

// The reply is why the program cannot be followed, or else an empty string.
void serve_exit_scans(int socket) {
  stand_apart(socket);
  FollowRequest request{};
  if (recv(socket, &request, sizeof request, 0) != sizeof request) return;
  const auto reply = [socket](const char* text) { send(socket, text, std::strlen(text) + 1, MSG_NOSIGNAL); };
  try {
    ScannedTrace trace(request.trace_path);
    seize_with_descendants(request.program);
    prctl(PR_SET_PDEATHSIG, 0);
    reply("");
    follow_to_exits([&](const StoppedProcess& process) { scan_exiting(process, trace); });
  } catch (const std::exception& error) {
    reply(error.what());
  }
}

}  // namespace

ExitScanner::ExitScanner() : process_(serve_exit_scans) {}

void ExitScanner::follow(pid_t program, const std::string& trace_path) {
  FollowRequest request{program, {}};
  trace_path.copy(request.trace_path, sizeof request.trace_path - 1);
  const Descriptor socket = std::move(process_.socket);
  send(socket.get(), &request, sizeof request, MSG_NOSIGNAL);
  char refusal[2 * PATH_MAX] = "the scanner was killed; try again";
  recv(socket.get(), refusal, sizeof refusal - 1, 0);
  if (refusal[0] != '\0') throw Error(std::string("--leaks cannot trace the program: ") + refusal);
  process_.pid = 0;
}

}  // namespace libstat::scan
