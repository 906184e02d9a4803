// The source lines whose memory keeps growing.
#pragma once

#include "reporter/symbols/sites.h"

namespace libstat {

struct GrowingSite {
  Site site;  // its stack is the one that grew most
  double bytes_per_second = 0;
  double variance = 0;       // of that rate
  double since_seconds = 0;  // the rate is of the time from then on
};

// Whether a process that lasted to the end of the run has a history long enough to tell.
bool can_find_growth(const Run& run);

// Fastest first. The result points into the arguments.
std::vector<GrowingSite> find_growing_sites(const Run& run, Symbolizer& symbolizer);

}  // namespace libstat
