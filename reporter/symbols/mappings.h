// The code that made the program's own mappings.
#pragma once

#include "reporter/symbols/symbolizer.h"

namespace libstat {

// The sums of one line of code in one process. The inherited `stack` is that of its heaviest member.
struct RankedMapping : MappingSite {
  const Process* process = nullptr;
};

// Most resident first. Processes peak at different times, so of those that run one program, each line of code
// is listed for the process where it held most. The result points into the run.
std::vector<RankedMapping> rank_mappings(const Run& run, Symbolizer& symbolizer);

}  // namespace libstat
