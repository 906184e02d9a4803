#pragma once

#include <string>

#include "reporter/model/run.h"
#include "reporter/text/terminal.h"

namespace libstat {

// One screen, in the layout of GHC's `+RTS -s`.
std::string render_summary(const Run& run, const Terminal& terminal = {});

}  // namespace libstat
