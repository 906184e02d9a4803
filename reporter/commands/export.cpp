#include "reporter/commands/export.h"

#include <unistd.h>

#include <set>

#include "reporter/error.h"
#include "reporter/export/export.h"
#include "reporter/files.h"
#include "reporter/render/site_notes.h"
#include "reporter/symbols/locks.h"

namespace libstat {
namespace {

void check_export_options(const ExportOptions& options) {
  const bool merges = options.format == ExportFormat::pprof || options.format == ExportFormat::folded;
  if (options.traces.size() > 1 && !merges) {
    throw Error("only pprof and folded add up several traces; export these one at a time");
  }
  if (options.weight && options.format != ExportFormat::folded) {
    throw Error("--by is for --format folded; html and pprof let you choose as you look");
  }
  if (options.output != "-") {
    require_not_trace(options.output);
  } else if (options.format != ExportFormat::folded && isatty(STDOUT_FILENO) != 0) {
    throw Error("this format is not for a terminal; name a file with -o");
  }
}

std::string export_stacks(const ExportOptions& options, const std::vector<Run>& runs) {
  const Weight weight = options.weight.value_or(Measure::peak);
  Symbolizer symbolizer(options.symbols);
  std::vector<Profile> profiles;
  std::set<std::string> remarks;
  for (const Run& run : runs) {
    if (weight && options.format != ExportFormat::html) {
      require_sites(run);
      require_measure(run, *weight);
    }
    profiles.push_back(collect_profile(run, symbolizer, weight.value_or(Measure::peak)));
    if (!weight) continue;
    for (const Note& note : site_notes(run, profiles.back().ranking)) remarks.insert(note.message);
  }
  // The page shows its own notes.
  if (options.format == ExportFormat::html) return export_html(runs.front(), profiles.front(), symbolizer);

  for (const Note& note : symbolizer.notes()) remarks.insert(note.message);
  for (const std::string& message : remarks) remark("note: " + message);
  return options.format == ExportFormat::pprof ? export_pprof(runs, profiles)
                                               : export_folded(profiles, weight);
}

}  // namespace

void export_traces(const ExportOptions& options) {
  check_export_options(options);
  std::vector<Run> runs;
  runs.reserve(options.traces.size());
  for (const std::string& path : options.traces) {
    runs.push_back(with_futex_locks(load_run(path, options.selection), options.symbols));
  }
  write_file(options.output, options.format == ExportFormat::perfetto ? export_perfetto(runs.front())
                                                                      : export_stacks(options, runs));
}

}  // namespace libstat
