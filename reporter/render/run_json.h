// `statreport --json`: the run, its processes and their threads.
#pragma once

#include "reporter/render/json.h"
#include "reporter/symbols/symbolizer.h"

namespace libstat {

// These add the lists "processes" and "threads".
void add_processes(JsonWriter& writer, const Run& run);
void add_threads(JsonWriter& writer, const Run& run);

std::string render_json(const Run& run, Symbolizer& symbolizer);

// The JSON Schema of render_json.
Json run_schema();

}  // namespace libstat
