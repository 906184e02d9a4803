#include "reporter/tracing/process_handle.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace libstat {

ThreadStatus::ThreadStatus(pid_t tid) {
  std::ostringstream text;
  text << std::ifstream(fmt::format("/proc/{}/status", tid)).rdbuf();
  text_ = text.str();
}

std::string ThreadStatus::value(const std::string& label) const {
  const std::string start = fmt::format("\n{}:\t", label);
  const size_t found = text_.find(start);
  if (found == std::string::npos) return {};
  const size_t first = found + start.size();
  return text_.substr(first, text_.find('\n', first) - first);
}

uint64_t ThreadStatus::number(const std::string& label) const {
  return std::strtoull(value(label).c_str(), nullptr, 10);
}

uint64_t ThreadStatus::last_number(const std::string& label) const {
  const std::string numbers = value(label);
  return std::strtoull(numbers.substr(numbers.rfind('\t') + 1).c_str(), nullptr, 10);
}

bool ThreadStatus::has_ended() const {
  const std::string state = value("State");
  return state.empty() || state[0] == 'Z' || state[0] == 'X';
}

ProcessHandle::ProcessHandle(pid_t pid)
    : pid_(pid), directory_(open(fmt::format("/proc/{}", pid).c_str(), O_PATH | O_CLOEXEC)) {}

std::optional<ProcessHandle> ProcessHandle::find(const ProcessIdentity& identity) {
  // If the process has the pid after the directory was opened, it had it then.
  ProcessHandle handle(identity.pid);
  if (!look_at_process(identity)) return std::nullopt;
  return handle;
}

std::string ProcessHandle::task_directory() const {
  return fmt::format("/proc/self/fd/{}/task", directory_.get());
}

std::vector<pid_t> ProcessHandle::threads() const {
  std::vector<pid_t> tids;
  std::error_code gone;
  for (std::filesystem::directory_iterator task(task_directory(), gone), end; task != end;
       task.increment(gone))
    tids.push_back(std::stoi(task->path().filename()));
  return tids;
}

bool ProcessHandle::has_thread(pid_t tid) const {
  return access(fmt::format("{}/{}", task_directory(), tid).c_str(), F_OK) == 0;
}

}  // namespace libstat
