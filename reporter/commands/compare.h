#pragma once

#include <string>
#include <vector>

#include "reporter/symbols/options.h"

namespace libstat {

enum class CompareFormat { text, markdown, csv, json };

struct CompareOptions {
  std::vector<std::string> sides;
  CompareFormat format = CompareFormat::text;
  SymbolOptions symbols;
};

void print_comparison(const CompareOptions& options);

}  // namespace libstat
