// The heap's call sites, merged over processes, grouped and ranked.
#pragma once

#include <span>

#include "reporter/model/site_scope.h"
#include "reporter/symbols/symbolizer.h"

namespace libstat {

// What sites are ranked by. The last two need the moments of a SiteScope.
enum class Measure { peak, end, allocated, calls, slop, churn, live, growth };

struct MeasureInfo {
  std::string_view name;  // on the command line
  std::string_view key;   // in JSON
  std::string_view title;
  std::string_view what;  // "of the 3 MiB ..."
  Unit unit;
  Estimate HeapSite::*member;
  std::optional<Figure> total;
};

// In the order of Measure.
inline constexpr MeasureInfo kAllMeasures[] = {
    {"peak", "live_at_peak_bytes", "At peak", "live at the peak", Unit::bytes, &HeapSite::live_at_peak_bytes,
     Figure::max_live_bytes},
    {"end", "live_at_end_bytes", "At end", "live at the end", Unit::bytes, &HeapSite::live_at_end_bytes,
     Figure::end_live_bytes},
    {"allocated", "allocated_bytes", "Allocated", "allocated", Unit::bytes, &HeapSite::allocated_bytes,
     Figure::allocated_bytes},
    {"calls", "allocation_count", "Calls", "allocations", Unit::count, &HeapSite::allocation_count,
     Figure::allocation_count},
    {"slop", "slop_bytes", "Slop", "of slop", Unit::bytes, &HeapSite::slop_bytes, std::nullopt},
    {"churn", "short_lived_count", "Short-lived", "short-lived allocations", Unit::count,
     &HeapSite::short_lived_count, std::nullopt},
    {"live", "live_bytes", "Live", "live at that moment", Unit::bytes, &HeapSite::live_bytes, std::nullopt},
    {"growth", "growth_bytes", "Growth", "of growth", Unit::bytes, &HeapSite::live_bytes, std::nullopt},
};
// Those that every site has.
inline constexpr std::span kMeasures = std::span(kAllMeasures).first<static_cast<size_t>(Measure::live)>();

constexpr const MeasureInfo& info(Measure measure) {
  return kAllMeasures[static_cast<size_t>(measure)];
}

// What makes two stacks one site: all their frames, or the culprit's line, function, file or module.
enum class Grouping { stack, line, function, file, module };

struct SiteQuery {
  Measure measure = Measure::peak;
  Grouping grouping = Grouping::line;
  // The lightest stacks, which together hold at most this share of the measure, are left out without a
  // look at their symbols. At 0 every stack is kept, even those that add nothing to the measure.
  double negligible_share = 0;
  SiteScope scope{};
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
  bool exact = true;        // every allocation was sampled, and none was lost
  // As in RunSites. A report must say so if either is set.
  const Process* peak_process = nullptr;
  bool peak_is_partial = false;
  // The exact figure that the measure's sum estimates, if there is one.
  std::optional<Number> total;
  bool total_has_inherited = false;  // over a fork, in blocks that no site here stands for
  ScopeOutcome scope;

  // What the sites leave of the total. It is negative if their estimates pass it.
  [[nodiscard]] std::optional<Number> unattributed() const;

  // From 0 to 1. The shares of all sites never add up to more than 1.
  [[nodiscard]] double share(const HeapSite& site) const;
};

inline const Estimate& measured(const HeapSite& site, Measure measure) {
  return site.*info(measure).member;
}

// The figure that a site is ranked by, and half the width of its 95% interval. Only growth can be negative.
Number ranked_value(const HeapSite& site, Measure measure);
double ranked_margin(const HeapSite& site, Measure measure);

// Equal for the culprits on one source line, and for no others.
std::string line_identity(const Frame* culprit);

// A group with this one member.
Site named_site(const HeapSite& member, const Stacks& stacks, Symbolizer& symbolizer, Grouping grouping);

// Merges the members as the query says, heaviest first. The result points into them and the symbolizer.
std::vector<Site> group_sites(std::vector<SiteOfProcess> members, Symbolizer& symbolizer,
                              const SiteQuery& query);

// Set if stacks were off or the heap was not observed. require_sites throws it as an Error.
std::optional<std::string> why_no_sites(const Run& run);
void require_sites(const Run& run);

// For a format that cannot say null. Throws Error if the sites lack this measure.
void require_measure(const Run& run, Measure measure);

// The result points into the arguments.
SiteRanking rank_sites(const Run& run, Symbolizer& symbolizer, const SiteQuery& query = {});

}  // namespace libstat
