// The reports that are one table each, as text and as JSON.
#pragma once

#include "reporter/symbols/symbolizer.h"
#include "reporter/text/terminal.h"

namespace libstat {

std::string render_processes(const Run& run, const Terminal& terminal);
std::string render_threads(const Run& run, const Terminal& terminal);
std::string render_sizes(const Run& run, const Terminal& terminal);
std::string render_timeline(const Run& run, const Terminal& terminal);

// `limit` is the most locks of each kind, or mapping sites, to list.
std::string render_locks(const Run& run, Symbolizer& symbolizer, size_t limit, const Terminal& terminal);
std::string render_memory(const Run& run, Symbolizer& symbolizer, size_t limit, const Terminal& terminal);

std::string render_sizes_json(const Run& run);
std::string render_timeline_json(const Run& run);
std::string render_locks_json(const Run& run, Symbolizer& symbolizer, size_t limit);
std::string render_memory_json(const Run& run, Symbolizer& symbolizer, size_t limit);

}  // namespace libstat
