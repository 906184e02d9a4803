#pragma once

#include <string>
#include <string_view>

#include "reporter/compare/side.h"

namespace libstat {

// Adds a run to `side` for each "<<ghc:" line that is not a compiler's own. Any other text may lie between
// the lines, or before them on the same line. False if there was none.
bool parse_nofib_log(std::string_view text, const std::string& path, Side& side);

}  // namespace libstat
