#include "reporter/compare/saved_json.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "reporter/error.h"
#include "reporter/version.h"

namespace libstat {
namespace {

using SavedJson = nlohmann::json;

// Null for a key that is absent, as the keys of a later release are from an earlier one's file.
const SavedJson& saved_member(const SavedJson& root, std::string_view dotted_key) {
  static const SavedJson kNull;
  const size_t dot = dotted_key.find('.');
  const auto member = root.find(dotted_key.substr(0, dot));
  if (member == root.end()) return kNull;
  return dot == std::string_view::npos ? *member : saved_member(*member, dotted_key.substr(dot + 1));
}

template <class Value>
std::optional<Value> saved_value(const SavedJson& root, std::string_view key) {
  const SavedJson& value = saved_member(root, key);
  try {
    return value.is_null() ? std::nullopt : std::optional(value.get<Value>());
  } catch (const SavedJson::type_error&) {
    throw Error(fmt::format("{} cannot be of type {}", key, value.type_name()));
  }
}

Process saved_process(const SavedJson& saved) {
  Process process;
  process.id = saved_value<uint32_t>(saved, "id").value_or(0);
  process.replaces_id = saved_value<uint32_t>(saved, "replaces_id");
  process.command = saved_value<std::vector<std::string>>(saved, "command").value_or(process.command);
  const std::string kind = saved_value<std::string>(saved, "end.kind").value_or("");
  process.end = {static_cast<EndKind>(std::find(kEndKindNames.begin(), kEndKindNames.end() - 1, kind) -
                                      kEndKindNames.begin()),
                 saved_value<int>(saved, "end.status"), saved_value<int>(saved, "end.signal")};
  return process;
}

Note saved_note(const SavedJson& saved) {
  Note note{saved_value<std::string>(saved, "code").value_or(""),
            saved_value<std::string>(saved, "message").value_or(""),
            {}};
  // Where the file does not say what was missed, it may be anything.
  if (note.code.ends_with("_not_observed")) note.partial = {""};
  note.partial = saved_value<std::vector<std::string>>(saved, "partial").value_or(note.partial);
  return note;
}

Run saved_run(const SavedJson& saved) {
  Run run;
  const SavedJson& figures = saved_member(saved, "run");
  for (const FigureInfo& figure : kFigures)
    run.figures[figure.figure] = saved_value<Number>(figures, figure.key);
  for (const SavedJson& note : saved_member(figures, "notes")) run.notes.push_back(saved_note(note));
  for (const SavedJson& process : saved_member(saved, "processes"))
    run.processes.push_back(saved_process(process));
  if (run.processes.empty()) throw Error("it lists no processes");
  return run;
}

}  // namespace

std::optional<Run> parse_saved_json(const std::string& text, const std::string& path, std::string& error) {
  const size_t start = text.find_first_not_of("\xef\xbb\xbf \t\r\n");
  if (start == std::string::npos || text[start] != '{') return std::nullopt;
  try {
    const SavedJson saved = SavedJson::parse(text);
    if (!saved.contains("schema") && !saved.contains("run")) return std::nullopt;
    if (const int schema = saved_value<int>(saved, "schema").value_or(kJsonSchema); schema > kJsonSchema) {
      throw Error(fmt::format("schema {} is newer than this statreport's ({})", schema, kJsonSchema));
    }
    if (!saved.contains("run")) throw Error("it is not the report of one run");
    Run run = saved_run(saved);
    run.path = path;
    return run;
  } catch (const SavedJson::parse_error& invalid) {
    error = fmt::format("the JSON is invalid at byte {}", invalid.byte);
  } catch (const std::exception& invalid) {
    error = invalid.what();
  }
  return std::nullopt;
}

}  // namespace libstat
