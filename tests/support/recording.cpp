#include "tests/support/recording.h"

#include <algorithm>
#include <filesystem>

#include "tests/support/paths.h"

namespace libstat::test {

Outcome statreport(const Arguments& arguments, const Options& options) {
  return run(Arguments{statreport_path()} + arguments, options);
}

Json statreport_json(const Arguments& arguments, const Options& options) {
  const std::string text = output_of(Arguments{statreport_path()} + arguments, options);
  Json report = Json::parse(text);
  // scripts/run-tests.sh makes this directory, and checks what is left there against the schema.
  const std::string reports = build_path("tests/reports");
  if (report.contains("run") && std::filesystem::exists(reports)) {
    write_file(reports + "/" + std::to_string(std::hash<std::string>()(text)) + ".json", text);
  }
  return report;
}

Options preloaded(const std::string& trace, Options options) {
  options.env.emplace("LD_PRELOAD", shim_path());
  options.env.emplace("LIBSTAT_OUTPUT", trace);
  return options;
}

Recording::Recording(const Arguments& command, Options options) : trace(scratch / "trace.bin") {
  if (options.directory.empty()) options.directory = scratch.path();
  outcome = run(command, preloaded(trace, options));
}

Json Recording::json(const Arguments& arguments) const {
  return statreport_json(arguments + Arguments{"--json", trace});
}

Json record(const Arguments& command, const Options& options) {
  const Recording recording(command, options);
  const Outcome& outcome = recording.outcome;
  if (outcome.status != 0)
    throw std::runtime_error(command[0] + " ended with " + std::to_string(outcome.status) + "\n" +
                             outcome.err);
  return recording.json();
}

const Json& at(const Json& root, std::string_view path) {
  std::string pointer = std::string("/").append(path);
  std::replace(pointer.begin(), pointer.end(), '.', '/');
  return root.at(Json::json_pointer(pointer));
}

double number(const Json& root, const std::string& path) {
  const Json& value = at(root, path);
  if (!value.is_number()) throw std::runtime_error(path + " is " + value.dump() + ", not a number");
  return value.get<double>();
}

bool has_note(const Json& figures, const std::string& code) {
  const Json& notes = figures.at("notes");
  return std::any_of(notes.begin(), notes.end(), [&](const Json& note) { return note.at("code") == code; });
}

}  // namespace libstat::test
