#include "reporter/commands/run.h"

#include <sys/wait.h>

#include <cstdio>

#include "reporter/files.h"

namespace libstat {
namespace {

// Returns whether all that was asked for was done.
bool report_on(const Recorder& recorder, const RunOptions& options,
               const std::optional<Allocator>& allocator) {
  // The program's status must outlive a closed pipe or a full file.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    std::vector<Run> runs;
    runs.push_back(recorder.load());
    const auto problem = allocator ? verify_allocator(*allocator, runs[0]) : std::nullopt;
    write_report(options.report, std::move(runs), STDERR_FILENO);
    if (problem) remark(*problem);
    return true;
  } catch (const std::exception& error) {
    const bool nobody_listens = std::ferror(stderr) != 0 && (errno == EPIPE || errno == EBADF);
    remark(error.what());
    return nobody_listens;
  }
}

int record_and_report(const RunOptions& options) {
  if (options.command.empty()) throw Error("no program to run; try: statreport run -- ./prog");
  const std::string program = find_program(options.command[0]);
  std::vector<std::string> inputs = options.command;
  inputs.insert(inputs.end(), {program, "/dev/stdin"});
  check_report_options(options.report, inputs);
  std::optional<Allocator> allocator;
  if (options.allocator) allocator = find_allocator(*options.allocator, program);

  Recorder recorder({options.command, {}}, options.record, allocator);
  require_not_trace(options.report.report_path);
  if (recorder.diverted)
    remark("the trace's path is in use or holds another file, so the trace is " + recorder.path);
  recorder.start();
  // A pipe that the program closes must not stay open through us.
  close_descriptors(
      [&](int fd) { return fd == STDERR_FILENO || recorder.owns(fd) || is_report_file(options.report, fd); });
  const int status = recorder.wait();

  const bool reported = report_on(recorder, options, allocator);
  if (WIFSIGNALED(status)) die_by(WTERMSIG(status));
  return WEXITSTATUS(status) != 0 || reported ? WEXITSTATUS(status) : kRunFailed;
}

}  // namespace

int run_and_report(const RunOptions& options) {
  try {
    return record_and_report(options);
  } catch (const StartError& error) {
    remark(error.what());
    return error.status;
  }
}

}  // namespace libstat
