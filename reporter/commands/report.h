// The choice of report, which `statreport TRACE` and `statreport run` share.
#pragma once

#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "reporter/model/run.h"

namespace CLI {
class App;
}

namespace libstat {

enum class ReportFormat { summary, json, ghc_summary, ghc_samples, ghc_one_line, perf_json, perf_csv, nofib };

struct ReportOptions {
  ReportFormat format = ReportFormat::summary;
  bool machine_readable = false;
  bool internal_counters = false;
  std::string separator;
  std::optional<uint32_t> interval_ms;
  bool per_thread = false;
  std::string report_path;  // empty: the command's own stream
};

// Declares --json, -s, -S, -t, -j, -x, --nofib, their modifiers, and --report.
void add_report_options(CLI::App& app, ReportOptions& options);

// Throws Error if the options contradict each other.
void check_report_options(const ReportOptions& options);

// Writes the report of one or more runs to --report's file, or else to `stream`. Remarks go to stderr.
// Throws Error, having written nothing, if the format needs a figure that was not observed.
void write_report(const ReportOptions& options, const std::vector<Run>& runs, std::FILE* stream);

}  // namespace libstat
