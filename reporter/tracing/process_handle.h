// Naming a process so that no later holder of its pid is taken for it.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "reporter/descriptor.h"
#include "reporter/read/live.h"

namespace libstat {

// /proc/TID/status, as it was at one moment.
class ThreadStatus {
 public:
  explicit ThreadStatus(pid_t tid);

  // The first and the last number on the line of `label`, or 0.
  [[nodiscard]] uint64_t number(const std::string& label) const;
  [[nodiscard]] uint64_t last_number(const std::string& label) const;
  [[nodiscard]] bool has_ended() const;

 private:
  [[nodiscard]] std::string value(const std::string& label) const;

  std::string text_;
};

// An open /proc/PID, which goes on meaning the same process after that has ended.
class ProcessHandle {
 public:
  // For a pid that cannot be reused meanwhile, such as a tracee's.
  explicit ProcessHandle(pid_t pid);

  // Empty if the process has ended.
  static std::optional<ProcessHandle> find(const ProcessIdentity& identity);

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] std::vector<pid_t> threads() const;
  [[nodiscard]] bool has_thread(pid_t tid) const;

 private:
  [[nodiscard]] std::string task_directory() const;

  pid_t pid_;
  Descriptor directory_;
};

}  // namespace libstat
