// For `run --leaks`: a process that traces the program and its descendants, and scans each as it exits.
// It is not their parent, so signals, job control and exit statuses pass as they do without it. It lasts as
// long as they do.
#pragma once

#include <string>

#include "reporter/launch/fork.h"

namespace libstat::scan {

class ExitScanner {
 public:
  ExitScanner();

  [[nodiscard]] pid_t pid() const { return process_.pid; }

  // The program must not have started yet. Throws Error if it cannot be traced.
  void follow(pid_t program, const std::string& trace_path);

 private:
  Fork process_;
};

}  // namespace libstat::scan
