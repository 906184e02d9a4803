// The model as JSON. Include <nlohmann/json.hpp> only where a Json is taken apart or built.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "reporter/model/run.h"
#include "reporter/symbols/symbolizer.h"
#include "reporter/version.h"

namespace libstat {

using Json = nlohmann::ordered_json;

// Whether a thread's JSON has the figure.
bool is_thread_figure(const FigureInfo& figure);

// `J` only delays the need for Json's definition.
template <class T, class J = Json>
J or_null(const std::optional<T>& value) {
  return value ? J(*value) : J();
}

// Null if it was not observed; an integer for bytes and counts.
Json figure_json(Unit unit, const std::optional<Number>& value);

// Every figure, nested by its key.
Json figures_json(const Figures& figures);

// Each is {"code", "message", "partial"}.
Json notes_json(const std::vector<Note>& notes);

// {"code", "message"}, or null.
Json finding_json(const std::optional<Finding>& finding);

// {"function", "file", "line", "module", "inlined"}. An unknown function is "module+offset".
Json frame_json(const Frame& frame);
Json stack_json(const Stack& stack);

// FIGURES: the figures, "notes", "verdict" and "advice".
Json account_json(const Account& account);

// On one line, with invalid UTF-8 replaced.
std::string json_line(const Json& json);

// Indented, with invalid UTF-8 replaced and a final newline.
std::string json_text(const Json& json);

// The whole of `statreport --json`.
std::string render_json(const Run& run, Symbolizer& symbolizer);

std::string render_processes_json(const Run& run);
std::string render_threads_json(const Run& run);

}  // namespace libstat
