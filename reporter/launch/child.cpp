#include "reporter/launch/child.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <climits>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "reporter/files.h"
#include "reporter/read/live.h"

namespace libstat {
namespace {

constexpr uint64_t kBytesPerKiB = 1024;

uint64_t nanoseconds(const timeval& time) {
  return static_cast<uint64_t>(time.tv_sec * 1'000'000'000 + time.tv_usec * 1000);
}

format::ChildRecord record_of(const rusage& usage) {
  format::ChildRecord record{};
  record.user_ns = nanoseconds(usage.ru_utime);
  record.system_ns = nanoseconds(usage.ru_stime);
  record.max_rss_bytes = static_cast<uint64_t>(usage.ru_maxrss) * kBytesPerKiB;
  record.page_faults = static_cast<uint64_t>(usage.ru_minflt + usage.ru_majflt);
  record.context_switches = static_cast<uint64_t>(usage.ru_nvcsw + usage.ru_nivcsw);
  return record;
}

// 0, or why the file cannot be run.
int execute_error(const std::string& path) {
  if (eaccess(path.c_str(), X_OK) != 0) return errno;
  return std::filesystem::is_directory(path) ? EISDIR : 0;
}

}  // namespace

StartError::StartError(const std::string& program, int error)
    : Error(fmt::format("cannot run {}: {}", program, std::strerror(error))),
      status(error == ENOENT ? 127 : 126) {}

std::string find_program(const std::string& name) {
  if (name.empty() || name.find('/') != std::string::npos) {
    if (const int error = execute_error(name)) throw StartError(name, error);
    return name;
  }
  const char* search_path = std::getenv("PATH");
  std::istringstream directories(std::string(search_path != nullptr ? search_path : "/bin:/usr/bin") + ":");
  int refusal = ENOENT;
  for (std::string directory; std::getline(directories, directory, ':');) {
    std::string path = (directory.empty() ? "." : directory) + "/" + name;
    const int error = execute_error(path);
    if (error == 0) return path;
    if (error == EACCES && access(path.c_str(), F_OK) == 0) refusal = error;
  }
  throw StartError(name, refusal);
}

Child::Child(const Launch& launch)
    : name_(launch.command.at(0)),
      path_(find_program(name_)),
      process_([&](int socket) { become_program(launch, socket); }),
      witness_(witness_signals) {
  char permitted = 0;
  if (launch.tracer != 0) recv(process_.socket.get(), &permitted, sizeof permitted, 0);
}

void Child::become_program(const Launch& launch, int socket) const {
  if (launch.tracer != 0) {
    // Yama lets only an ancestor trace a process without this.
    prctl(PR_SET_PTRACER, launch.tracer);
    send(socket, "", 1, MSG_NOSIGNAL);
  }
  char last_variable[2 * PATH_MAX];
  if (recv(socket, last_variable, sizeof last_variable, 0) <= 0) return;
  if (last_variable[0] != '\0') putenv(last_variable);
  for (const std::string& variable : launch.variables) putenv(const_cast<char*>(variable.c_str()));
  for (size_t fd = 0; fd < launch.streams.size(); fd++) {
    if (launch.streams[fd] >= 0) dup2(launch.streams[fd], static_cast<int>(fd));
  }
  relay_.restore();
  lean_exec(path_, launch.command, socket);
}

uint64_t Child::start(const std::string& last_variable) {
  const Descriptor socket = std::move(process_.socket);
  attempt_.start_ns = monotonic_now_ns();
  send(socket.get(), last_variable.c_str(), last_variable.size() + 1, MSG_NOSIGNAL);
  // Sleep until the exec has closed the other end, so as not to take the CPU from it.
  pollfd closed{socket.get(), 0, 0};
  poll(&closed, 1, -1);
  while (recv(socket.get(), &attempt_, sizeof attempt_, 0) > 0) {
    if (attempt_.error != 0) throw StartError(name_, attempt_.error);
  }
  return attempt_.start_ns;
}

format::ChildRecord Child::before_exec() const {
  return record_of(attempt_.usage);
}

format::ChildRecord Child::wait() {
  rusage usage{};
  const int status = relay_.wait_for(process_.pid, witness_, usage);
  format::ChildRecord record = record_of(usage);
  record.end_ns = monotonic_now_ns();
  record.start_ns = attempt_.start_ns;
  record.pid = std::exchange(process_.pid, 0);
  record.wait_status = status;
  if (usage.ru_maxrss <= attempt_.usage.ru_maxrss) record.max_rss_bytes = format::kUnknown;
  return record;
}

}  // namespace libstat
