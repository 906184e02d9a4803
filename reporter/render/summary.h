#pragma once

#include <string>

#include "reporter/symbols/symbolizer.h"
#include "reporter/text/terminal.h"

namespace libstat {

// One screen, in the layout of GHC's `+RTS -s`.
std::string render_summary(const Run& run, Symbolizer& symbolizer, const Terminal& terminal = {});

}  // namespace libstat
