// The heap's call sites, merged over processes, grouped and ranked.
#pragma once

#include "reporter/model/run.h"
#include "reporter/symbols/symbolizer.h"

namespace libstat {

// What sites are ranked by.
enum class Measure { peak, end, allocated, calls, slop, churn };

// What makes two stacks one site: all their frames, or the culprit's line, function, file or module.
enum class Grouping { stack, line, function, file, module };

struct SiteQuery {
  Measure measure = Measure::peak;
  Grouping grouping = Grouping::line;
  // The lightest stacks, which together hold at most this share of the measure, are left out without a
  // look at their symbols. At 0 every stack is kept, even those that add nothing to the measure.
  double negligible_share = 0;
};

// The sums of a group. The inherited `stack`, within `stacks`, is its heaviest member.
struct Site : HeapSite {
  const Stacks* stacks = nullptr;
  const Frame* culprit = nullptr;  // null if no stack was taken
  size_t stack_count = 0;
  // Names the group, as text to show. With Grouping::function it holds no address and no line, so it is
  // the same in another run or build: "Cache::insert", or "libcache.so" for stripped code.
  std::string key;
};

struct SiteRanking {
  Measure measure = Measure::peak;
  std::vector<Site> sites;  // heaviest first
  HeapSite sum;             // of all stacks, the negligible ones too
  bool exact = true;        // every allocation was sampled
  // Set when the sites at a tree's simultaneous peak are not known, so that live_at_peak_bytes is of this
  // process's own peak instead. A report must then say so.
  const Process* peak_process = nullptr;
  // The exact figure that the measure's sum estimates, if there is one.
  std::optional<Number> total;

  // From 0 to 1. The shares of all sites never add up to more than 1, even where estimates run high.
  [[nodiscard]] double share(const HeapSite& site) const;
};

const Estimate& measured(const HeapSite& site, Measure measure);

// Half the width of the 95% confidence interval.
double margin(const Estimate& estimate);

// The results point into their arguments.
SiteRanking rank_sites(const Run& run, Symbolizer& symbolizer, const SiteQuery& query = {});
SiteRanking rank_sites(const Process& process, Symbolizer& symbolizer, const SiteQuery& query = {});

}  // namespace libstat
