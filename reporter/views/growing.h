// The part of `statreport leaks` that names the code whose memory keeps growing.
#pragma once

#include "reporter/views/view.h"

namespace libstat {

std::string render_growing(const ViewRequest& request);

// Adds the member "growing".
void write_growing_json(const ViewRequest& request, JsonWriter& writer);
Json growing_schema();

// Why growth could not be judged, or may have been missed.
std::vector<Note> growing_notes(const Run& run);

}  // namespace libstat
