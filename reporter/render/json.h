// The model as JSON. Include <nlohmann/json.hpp> only where a Json is taken apart or built.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "reporter/model/run.h"

namespace libstat {

using Json = nlohmann::ordered_json;

inline constexpr int kJsonSchema = 1;

// Null if it was not observed; an integer for bytes and counts.
Json figure_json(Unit unit, const std::optional<Number>& value);

// Every figure, nested by its key.
Json figures_json(const Figures& figures);

// Each is {"code", "message", "partial"}.
Json notes_json(const std::vector<Note>& notes);

// FIGURES: the figures and "notes".
Json account_json(const Account& account);

// Indented, with invalid UTF-8 replaced and a final newline.
std::string json_text(const Json& json);

// The whole of `statreport --json`.
std::string render_json(const Run& run);

}  // namespace libstat
