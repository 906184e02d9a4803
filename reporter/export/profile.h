// Every stack of a run with what was counted against it: the input of the flame graph, pprof and folded.
#pragma once

#include "reporter/symbols/sites.h"

namespace libstat {

struct ProfileSample {
  Stack stack;  // never empty
  HeapSite heap;
  uint64_t wait_count = 0;
  uint64_t wait_ns = 0;

  [[nodiscard]] Stack outermost_first() const { return {stack.rbegin(), stack.rend()}; }
};

// A heap measure, or else lock wait in nanoseconds.
using Weight = std::optional<Measure>;

inline uint64_t weight_of(const ProfileSample& sample, Weight weight) {
  return weight ? measured(sample.heap, *weight).value : sample.wait_ns;
}

struct Profile {
  SiteRanking ranking;  // by stack, as `sites --json` gives it
  std::vector<ProfileSample> samples;
};

Profile collect_profile(const Run& run, Symbolizer& symbolizer, Measure measure = Measure::peak);

}  // namespace libstat
