// The part of `statreport memory` that names the code that mapped memory.
#pragma once

#include "reporter/views/view.h"

namespace libstat {

// Empty if the program mapped nothing.
std::string render_mappings(const ViewRequest& request);
void write_mappings_json(const ViewRequest& request, JsonWriter& writer);
Json mappings_schema();

}  // namespace libstat
