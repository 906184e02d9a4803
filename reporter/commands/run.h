#pragma once

#include "reporter/commands/report.h"
#include "reporter/launch/recorder.h"

namespace libstat {

// As env and timeout have it: clear of what most programs exit with, and of the shell's 126 and 127.
inline constexpr int kRunFailed = 125;

struct RunOptions {
  std::vector<std::string> command;
  RecordOptions record;
  std::optional<std::string> allocator;
  ReportOptions report;
};

// Records the command and reports on it. Returns its exit status, or dies by the signal that killed it.
int run_and_report(const RunOptions& options);

}  // namespace libstat
