#pragma once

#include <string>

namespace libstat {

// The JSON Schema of `statreport --json`. docs/statreport.schema.json is a copy.
std::string render_json_schema();

}  // namespace libstat
