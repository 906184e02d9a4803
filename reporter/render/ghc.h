// GHC's statistics formats. None can say "unknown", so each throws Error if it needs a figure that was not
// observed.
#pragma once

#include <string>

#include "reporter/model/run.h"

namespace libstat {

std::string render_ghc_summary(const Run& run, bool internal_counters);           // -s
std::string render_ghc_samples(const Run& run, bool internal_counters);           // -S
std::string render_ghc_one_line(const Run& run);                                  // -t
std::string render_ghc_machine_readable(const Run& run, bool internal_counters);  // -t --machine-readable
std::string render_nofib(const Run& run);

}  // namespace libstat
