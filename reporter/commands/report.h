// The choice of report, which `statreport TRACE` and `statreport run` share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reporter/model/run.h"
#include "reporter/symbols/options.h"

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
  SymbolOptions symbols;
};

// Throws Error if the options contradict each other, or if the report would replace one of `inputs`.
void check_report_options(const ReportOptions& options, const std::vector<std::string>& inputs);

// Writes the report of one or more runs to --report's file, or else to `stream`, which is STDOUT_FILENO or
// STDERR_FILENO. Throws Error, having written nothing, if the format needs a figure that was not observed.
void write_report(const ReportOptions& options, std::vector<Run> runs, int stream);

// Whether `fd` is open on the file that the report goes to.
bool is_report_file(const ReportOptions& options, int fd);

}  // namespace libstat
