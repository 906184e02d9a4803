#pragma once

#include <optional>
#include <string>

#include "reporter/model/run.h"

namespace libstat {

// Reads back what `statreport --json` wrote: the run's figures and notes, and each process's command and
// end. Empty if the text is something else; `error` is then set if it starts as JSON does.
std::optional<Run> parse_saved_json(const std::string& text, const std::string& path, std::string& error);

}  // namespace libstat
