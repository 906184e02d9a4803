// An exec that keeps this process's memory out of the program's figures.
//
// The peak RSS that wait4 reports is the higher of the program's and that of the process which called exec.
// So this gives back nearly all its memory first, and resets its peak.
#pragma once

#include <sys/resource.h>

#include <cstdint>
#include <string>
#include <vector>

namespace libstat {

struct ExecAttempt {
  uint64_t start_ns = 0;
  rusage usage{};  // so far, none of which is the program's
  int error = 0;
};

// For a forked copy alone. Writes an ExecAttempt to `report_fd` just before the exec, and again if that
// fails.
[[noreturn]] void lean_exec(const std::string& path, const std::vector<std::string>& command, int report_fd);

}  // namespace libstat
