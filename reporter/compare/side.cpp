#include "reporter/compare/side.h"

#include <algorithm>
#include <filesystem>

#include "reporter/compare/nofib_log.h"
#include "reporter/compare/saved_json.h"
#include "reporter/error.h"
#include "reporter/files.h"
#include "reporter/model/load.h"

namespace libstat {
namespace {

// False if the file is none of the kinds that a side can hold.
bool read_results(const std::string& path, Side& side) {
  if (is_trace_file(path)) {
    side.runs.push_back(measurement_of(load_run(path), Origin::trace));
    return true;
  }
  const std::string text = read_file(path);
  if (starts_as_trace(text)) {
    side.runs.push_back(measurement_of(load_run(std::as_bytes(std::span(text)), path), Origin::trace));
    return true;
  }
  std::string json_error;
  if (const std::optional<Run> run = parse_saved_json(text, path, json_error)) {
    side.runs.push_back(measurement_of(*run, Origin::json));
    return true;
  }
  if (parse_nofib_log(text, path, side)) return true;
  if (json_error.empty()) return false;
  throw Error(path + ": " + json_error + "; save it again with this statreport's --json");
}

std::vector<std::string> visible_files(const std::string& directory) {
  std::vector<std::string> files;
  for (std::filesystem::recursive_directory_iterator entry(directory), end; entry != end; ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file()) {
      files.push_back(entry->path());
    }
  }
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace

std::optional<std::string> Measurement::why_partial(Figure figure) const {
  if (!has_ended)
    return "the run was not seen to end; let it finish, under statreport run if it may be killed";
  for (const Note& note : notes) {
    if (note.leaves_partial(figure)) return note.message;
  }
  return std::nullopt;
}

Measurement measurement_of(const Run& run, Origin origin) {
  Measurement measurement;
  measurement.origin = origin;
  measurement.path = run.path;
  measurement.command = run.processes.front().command;
  measurement.figures = run.figures;
  measurement.notes = run.notes;
  measurement.end = run.last_main_image().end;
  for (const Process& process : run.processes) measurement.has_ended &= process.end.kind != EndKind::running;
  // It may as well be a copy made while it ran, or be running on another machine.
  measurement.has_ended &= measurement.end.kind != EndKind::unknown;
  return measurement;
}

Side read_side(const std::string& path) {
  Side side{path, {}, {}};
  if (!std::filesystem::is_directory(path)) {
    read_results(path, side);
  } else {
    for (const std::string& file : visible_files(path)) {
      if (!read_results(file, side)) side.remarks.push_back(file + ": holds no results, and is left out");
    }
  }
  if (side.runs.empty()) {
    throw Error(path + ": holds no results; give a trace, saved --json, a nofib log, or a directory of them");
  }
  return side;
}

}  // namespace libstat
