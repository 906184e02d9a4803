#pragma once

#include <string>
#include <vector>

#include "reporter/symbols/options.h"

namespace libstat {

struct CheckOptions {
  std::vector<std::string> paths;  // NEW, or BASE and NEW
  std::vector<std::string> limits;
  bool allow_partial = false;
  SymbolOptions symbols;
};

// Returns 0 if every limit holds and 1 if one does not. Throws Error if one could not be checked.
int check_limits(CheckOptions options);

}  // namespace libstat
