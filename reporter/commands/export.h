#pragma once

#include "reporter/export/profile.h"
#include "reporter/model/load.h"

namespace libstat {

enum class ExportFormat { html, pprof, folded, perfetto };

struct ExportOptions {
  std::vector<std::string> traces;
  ExportFormat format = ExportFormat::html;
  std::string output = "-";
  std::optional<Weight> weight;  // empty unless asked for
  Selection selection;
  SymbolOptions symbols;
};

// Writes the output only once all of it is known. Remarks go to stderr.
void export_traces(const ExportOptions& options);

}  // namespace libstat
