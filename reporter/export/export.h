// Pictures, and other tools' input. Each function returns the contents of a file.
#pragma once

#include "reporter/export/profile.h"

namespace libstat {

// One self-contained page.
std::string export_html(const Run& run, const Profile& profile, Symbolizer& symbolizer);

// Gzipped profile.proto. There is one profile for each run, and they are summed.
std::string export_pprof(const std::vector<Run>& runs, const std::vector<Profile>& profiles);

// "outermost;innermost 123" lines, for flamegraph.pl and speedscope.
std::string export_folded(const std::vector<Profile>& profiles, Weight weight);

// Trace-event JSON.
std::string export_perfetto(const Run& run);

}  // namespace libstat
