#include "reporter/commands/report.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "reporter/error.h"
#include "reporter/files.h"
#include "reporter/render/ghc.h"
#include "reporter/render/many.h"
#include "reporter/render/perf.h"
#include "reporter/render/perf_counts.h"
#include "reporter/render/run_json.h"
#include "reporter/render/summary.h"
#include "reporter/symbols/locks.h"

namespace libstat {
namespace {

std::string render_run(const ReportOptions& options, const Run& run, const Terminal& terminal,
                       std::vector<std::string>& remarks) {
  Symbolizer symbolizer(options.symbols);
  switch (options.format) {
    case ReportFormat::summary:
      return render_summary(run, symbolizer, terminal);
    case ReportFormat::json:
      return render_json(run, symbolizer);
    case ReportFormat::ghc_summary:
      return render_ghc_summary(run, options.internal_counters);
    case ReportFormat::ghc_samples:
      return render_ghc_samples(run, options.internal_counters);
    case ReportFormat::ghc_one_line:
      return options.machine_readable ? render_ghc_machine_readable(run, options.internal_counters)
                                      : render_ghc_one_line(run);
    case ReportFormat::nofib:
      return render_nofib(run);
    case ReportFormat::perf_json:
      return render_perf(run, {std::nullopt, options.interval_ms, options.per_thread}, remarks);
    case ReportFormat::perf_csv:
      break;
  }
  // As perf takes it.
  const std::string separator = options.separator == "\\t" ? "\t" : options.separator;
  return render_perf(run, {separator, options.interval_ms, options.per_thread}, remarks);
}

// perf's formats mark an event that is missing altogether, but not one that is incomplete.
bool needs_remark(ReportFormat format, const Note& note, const Run& run) {
  if (format != ReportFormat::perf_json && format != ReportFormat::perf_csv) return !note.partial.empty();
  return std::any_of(std::begin(kPerfEvents), std::end(kPerfEvents), [&](const PerfEvent& event) {
    return run.figures[event.figure] && note.leaves_partial(event.figure);
  });
}

std::string render_runs(const ReportOptions& options, const std::vector<Run>& runs, const Terminal& terminal,
                        std::vector<std::string>& remarks) {
  const bool has_notes = options.format == ReportFormat::summary || options.format == ReportFormat::json;
  if (runs.size() > 1 && has_notes) {
    return options.format == ReportFormat::json ? render_many_json(runs) : render_many(runs, terminal);
  }
  if (runs.size() > 1 && options.format != ReportFormat::nofib) {
    throw Error("this format describes one trace; for several, use the summary, --json or --nofib");
  }
  std::string text;
  for (const Run& run : runs) {
    text += render_run(options, run, terminal, remarks);
    for (const Note& note : run.notes) {
      if (!has_notes && needs_remark(options.format, note, run))
        remarks.push_back(run.path + ": " + note.message);
    }
  }
  return text;
}

void check_report_path(const std::string& path, const std::vector<std::string>& inputs) {
  namespace fs = std::filesystem;
  require_not_trace(path);
  std::error_code absent;
  for (const std::string& input : inputs) {
    if (fs::is_regular_file(path, absent) && fs::equivalent(path, input, absent)) {
      throw Error(path + ": is an input, and would be lost; name another file for --report");
    }
  }
  if (fs::is_directory(path, absent)) throw Error(path + ": is a directory; name a file for --report");
  const fs::path written = fs::exists(path, absent) ? fs::path(path) : fs::path(path).parent_path() / ".";
  if (access(written.c_str(), W_OK) != 0) throw_system_error("cannot write " + path);
}

}  // namespace

void check_report_options(const ReportOptions& options, const std::vector<std::string>& inputs) {
  using enum ReportFormat;
  const ReportFormat format = options.format;
  if (options.machine_readable && format != ghc_one_line) throw Error("--machine-readable needs -t");
  if (options.internal_counters && format != ghc_summary && format != ghc_samples && format != ghc_one_line) {
    throw Error("--internal-counters needs -s, -S or -t --machine-readable");
  }
  if ((options.interval_ms || options.per_thread) && format != perf_json && format != perf_csv) {
    throw Error("-I and --per-thread need -j or -x SEP");
  }
  if (format == perf_csv && options.separator.empty()) throw Error("-x needs a separator, such as -x ,");
  if (options.report_path.empty() || options.report_path == "-") return;
  if (is_report_file(options, STDOUT_FILENO) || is_report_file(options, STDERR_FILENO)) {
    return require_not_trace(options.report_path);
  }
  check_report_path(options.report_path, inputs);
}

bool is_report_file(const ReportOptions& options, int fd) {
  if (options.report_path == "-") return fd == STDOUT_FILENO;
  struct stat named {};
  struct stat opened {};
  return stat(options.report_path.c_str(), &named) == 0 && fstat(fd, &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

void write_report(const ReportOptions& options, std::vector<Run> runs, int stream) {
  for (Run& run : runs) run = with_futex_locks(std::move(run), options.symbols);
  if (!options.report_path.empty()) {
    stream = -1;
    // Opening a stream's file again would erase what the program wrote there.
    for (const int fd : {STDERR_FILENO, STDOUT_FILENO}) {
      if (is_report_file(options, fd) && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY) stream = fd;
    }
  }
  std::vector<std::string> remarks;
  const std::string text =
      render_runs(options, runs, stream < 0 ? Terminal{} : Terminal::of(stream), remarks);
  for (const std::string& message : remarks) remark(message);
  if (stream == STDOUT_FILENO) return write_stdout(text);
  if (stream == STDERR_FILENO) return write_stderr(text);
  write_file(options.report_path, text);
}

}  // namespace libstat
