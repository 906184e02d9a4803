// The call sites that differ most between two traces of one program.
#pragma once

#include <string>
#include <vector>

#include "reporter/compare/programs.h"
#include "reporter/symbols/sites.h"

namespace libstat {

struct SiteChange {
  std::string label;
  std::optional<double> before;  // empty if the first trace's code can no longer be named
  double after = 0;
  double margin = 0;  // of the change, at 95%

  [[nodiscard]] double change() const { return after - before.value_or(0); }
};

struct ChangedSites {
  Measure measure{};
  size_t side = 0;                // compared with the first
  std::vector<SiteChange> sites;  // the largest change first; none that sampling error could explain
};

// Empty unless both sides have a trace with stacks, and sites add to the figure. A function that has moved
// within its file is still the same site.
std::optional<ChangedSites> changed_sites(const Program& program, size_t side, Figure figure,
                                          const SymbolOptions& options, bool growth_only,
                                          std::vector<std::string>& remarks);

}  // namespace libstat
