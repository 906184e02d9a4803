// The code that made the program's own mappings.
#pragma once

#include "reporter/symbols/symbolizer.h"

namespace libstat {

// The sums of the stacks that begin alike, in one process. The inherited `stack` is that of its heaviest
// member.
struct RankedMapping : MappingSite {
  const Process* process = nullptr;
};

// Most resident first. Processes peak at different times, so of those that run one program, each stack is
// listed for the process where it held most. Stacks are told apart by their first `depth` frames. The result
// points into the run.
std::vector<RankedMapping> rank_mappings(const Run& run, Symbolizer& symbolizer,
                                         size_t depth = Symbolizer::kMaxDepth);

}  // namespace libstat
