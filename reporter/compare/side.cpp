#include "reporter/compare/side.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "reporter/compare/nofib_log.h"
#include "reporter/compare/saved_json.h"
#include "reporter/error.h"
#include "reporter/files.h"
#include "reporter/model/load.h"

namespace libstat {
namespace {

namespace fs = std::filesystem;

// A file from which nothing was read.
struct SkippedFile {
  fs::path path;
  std::string cause;
  bool holds_report = false;  // as far as its contents show
};

SkippedFile explain_skipped(const std::string& path, std::string_view text) {
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (text.find_first_not_of("\xef\xbb\xbf \t\r\n") == std::string_view::npos) return {path, "it is empty"};
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    return {path, "it is UTF-16; save it as UTF-8", true};
  if (text.find('\0') != std::string_view::npos)
    return {path, "it has NUL bytes, so it is a damaged trace or is not UTF-8"};
  if (has("\"schema\":") && has("\"run\":"))
    return {path, "other text comes before its JSON; write the report with --report FILE", true};
  return {path, "it is not a trace, the --json of a run, or a nofib log with statistics",
          has("==nofib==") || has("<<ghc:")};
}

// Adds the file's runs to the side, or else says why it has none.
std::optional<SkippedFile> read_results(const std::string& path, Side& side) {
  if (is_trace_file(path)) {
    side.runs.push_back(measurement_of(load_run(path), Origin::trace));
    return std::nullopt;
  }
  const std::string text = read_file(path);
  if (starts_as_trace(text)) {
    side.runs.push_back(measurement_of(load_run(std::as_bytes(std::span(text)), path), Origin::trace));
    return std::nullopt;
  }
  std::string json_error;
  if (const std::optional<Run> run = parse_saved_json(text, path, json_error)) {
    side.runs.push_back(measurement_of(*run, Origin::json));
    return std::nullopt;
  }
  if (parse_nofib_log(text, path, side)) return std::nullopt;
  if (json_error.empty() || text.find('\0') != std::string::npos) return explain_skipped(path, text);
  throw Error(path + ": " + json_error + "; save it again with this statreport's --json");
}

// Links to nothing are included, so that they fail when read.
std::vector<std::string> visible_files(const std::string& directory) {
  std::vector<std::string> files;
  for (fs::recursive_directory_iterator entry(directory), end; entry != end; ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file() || !entry->exists()) {
      files.push_back(entry->path());
    }
  }
  std::sort(files.begin(), files.end());
  return files;
}

// A directory may hold other files beside its reports. A damaged report is told from those by its contents or
// by its extension.
void read_directory(Side& side) {
  std::set<fs::path> report_extensions{".bin", ".json", ".log"};
  std::vector<SkippedFile> skipped;
  for (const std::string& file : visible_files(side.path)) {
    if (std::optional<SkippedFile> unread = read_results(file, side)) {
      skipped.push_back(std::move(*unread));
    } else {
      report_extensions.insert(fs::path(file).extension());
    }
  }
  for (const auto& [path, cause, holds_report] : skipped) {
    if (path.stem() != "README" && (holds_report || report_extensions.contains(path.extension()))) {
      side.unreadable.push_back(path.string() + ": " + cause);
    } else {
      side.remarks.push_back(path.string() + ": holds no results, and is left out");
    }
  }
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
  if (fs::is_directory(path)) {
    read_directory(side);
  } else if (const std::optional<SkippedFile> skipped = read_results(path, side)) {
    side.unreadable.push_back(path + ": " + skipped->cause);
  }
  if (side.runs.empty()) {
    if (!side.unreadable.empty()) throw Error(side.unreadable.front());
    throw Error(path + ": holds no results; give a trace, saved --json, a nofib log, or a directory of them");
  }
  return side;
}

}  // namespace libstat
