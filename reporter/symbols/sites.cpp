#include "reporter/symbols/sites.h"

#include <algorithm>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>

#include "reporter/error.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

// A site's own samples show too low a variance whenever it happened to get few, or only light ones. Two more
// samples, as heavy as the run's are, restore the coverage.
constexpr double kMissedSamples = 2;

// Where no sample was left to chance, the weight of one can only be judged by what they all missed.
double usual_sample_bytes(const HeapSite& all, const Figures& totals) {
  if (all.allocated_bytes.variance > 0) return all.allocated_bytes.sample_weight();
  const Number missed_bytes = totals[Figure::allocated_bytes].value_or(0) - all.allocated_bytes.value;
  return static_cast<double>(std::max<Number>(missed_bytes, 0)) / margin_of(kMissedSamples);
}

void allow_for_missed_samples(HeapSite& site, const HeapSite& all, double sample_bytes) {
  const auto allowance = [](const Estimate& estimate, double usual) {
    const double own = std::max(estimate.sample_weight(), usual);
    const double weight = estimate.variance > 0 ? std::min(static_cast<double>(estimate.value), own) : own;
    return kMissedSamples * weight * weight;
  };
  const auto usual_of = [&](const Estimate& whole) {
    return whole.variance > 0 ? whole.sample_weight() : sample_bytes;
  };
  // Samples are spaced in bytes, so what one stands for in calls or slop depends on the site's sizes.
  const double share = sample_bytes / static_cast<double>(std::max<uint64_t>(site.allocated_bytes.value, 1));
  const auto calls = static_cast<double>(std::max<uint64_t>(site.allocation_count.value, 1));
  const double usual_slop = share * std::max(calls, static_cast<double>(site.slop_bytes.value));
  site.slop_bytes.variance += allowance(site.slop_bytes, usual_slop);
  site.growth_variance += allowance(site.live_bytes, usual_of(all.live_bytes));
  for (const auto member : {&HeapSite::allocation_count, &HeapSite::short_lived_count})
    (site.*member).variance += allowance(site.*member, share * calls);
  for (const auto member : {&HeapSite::allocated_bytes, &HeapSite::live_at_peak_bytes,
                            &HeapSite::live_at_end_bytes, &HeapSite::live_bytes})
    (site.*member).variance += allowance(site.*member, usual_of(all.*member));
}

// Whether the total holds blocks that were inherited over a fork, and that no site in the ranking stands for.
bool total_has_inherited(const Run& run, const SiteRanking& ranking, Measure measure) {
  const bool inherits = std::any_of(run.processes.begin(), run.processes.end(), [](const Process& process) {
    return process.figures[Figure::inherited_bytes].value_or(0) > 0;
  });
  const bool includes_inherited =
      measure == Measure::end ||
      (measure == Measure::peak && (run.processes.size() == 1 || ranking.peak_process != nullptr));
  return inherits && includes_inherited;
}

std::optional<Number> exact_total(const Figures& totals, const MeasureInfo& measure) {
  return measure.total ? totals[*measure.total] : std::nullopt;
}

// The measure whose total a ranking's is.
Measure measure_of_total(const SiteQuery& query) {
  if (query.measure != Measure::live) return query.measure;
  const When::Kind kind = query.scope.at.value_or(When{}).kind;
  return kind == When::Kind::peak ? Measure::peak : kind == When::Kind::end ? Measure::end : Measure::live;
}

void set_ceilings(HeapSite& site, const Figures& totals) {
  for (const MeasureInfo& measure : kMeasures) (site.*measure.member).ceiling = exact_total(totals, measure);
}

std::string group_name(const Frame* culprit, Grouping grouping) {
  if (culprit == nullptr || grouping == Grouping::stack) return frame_label(culprit);
  // Every instance of a template is on the same line.
  if (grouping == Grouping::line) return without_template_arguments(frame_label(culprit));
  if (grouping == Grouping::function && culprit->function) return *culprit->function;
  if (grouping == Grouping::file && culprit->file) return *culprit->file;
  if (!culprit->module) return "(generated code)";
  return grouping == Grouping::module ? *culprit->module : std::string(base_name(*culprit->module));
}

// libstdc++ sets this aside as it is loaded, and never frees it. It would head the leaks of any small
// program.
bool is_emergency_pool(const Stack& stack) {
  const auto is_in = [](const Frame* frame, std::string_view prefix) {
    return frame->module && base_name(*frame->module).starts_with(prefix);
  };
  return stack.size() > 1 && is_in(stack[0], "libstdc++.so") && is_in(stack[1], "ld-");
}

// Equal for the stacks of one group, and for no others.
std::string group_identity(const SiteOfProcess& member, const Frame* culprit, Grouping grouping,
                           Symbolizer& symbolizer) {
  if (grouping == Grouping::stack) {
    const Stack stack = symbolizer.stack(member.process->stacks, member.site.stack);
    const auto bytes = std::as_bytes(std::span(stack));
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
  return grouping == Grouping::line ? line_identity(culprit) : group_name(culprit, grouping);
}

bool is_heavier(const HeapSite& a, const HeapSite& b, Measure measure) {
  return std::pair(ranked_value(a, measure), a.allocated_bytes.value) >
         std::pair(ranked_value(b, measure), b.allocated_bytes.value);
}

}  // namespace

std::vector<Site> group_sites(std::vector<SiteOfProcess> members, Symbolizer& symbolizer,
                              const SiteQuery& query) {
  if (query.negligible_share > 0)
    std::erase_if(members,
                  [&](const auto& member) { return measured(member.site, query.measure).value == 0; });
  std::stable_sort(members.begin(), members.end(),
                   [&](const auto& a, const auto& b) { return is_heavier(a.site, b.site, query.measure); });
  uint64_t remaining = 0;
  for (const SiteOfProcess& member : members) remaining += measured(member.site, query.measure).value;
  std::vector<Site> sites;
  std::unordered_map<std::string, size_t> groups;
  // Many stacks share a culprit, and naming one is slow.
  std::unordered_map<const Frame*, size_t> group_of_culprit;
  std::set<std::pair<const Stacks*, StackId>> stacks_met;
  const double negligible = query.negligible_share * static_cast<double>(remaining);
  for (const SiteOfProcess& member : members) {
    if (static_cast<double>(remaining) < negligible) break;
    remaining -= measured(member.site, query.measure).value;
    const Stacks& stacks = member.process->stacks;
    const Frame* culprit = symbolizer.culprit(stacks, member.site.stack);
    const auto [known, is_new] = group_of_culprit.try_emplace(culprit);
    size_t& group = known->second;
    if (is_new || query.grouping == Grouping::stack) {
      group = groups.try_emplace(group_identity(member, culprit, query.grouping, symbolizer), sites.size())
                  .first->second;
    }
    // The threads of a process each have a site for one stack.
    const bool is_new_stack = stacks_met.emplace(&stacks, member.site.stack).second;
    if (group == sites.size()) {
      sites.push_back(named_site(member.site, stacks, symbolizer, query.grouping));
    } else {
      sites[group].add(member.site);
      sites[group].stack_count += is_new_stack ? 1 : 0;
    }
  }
  std::stable_sort(sites.begin(), sites.end(),
                   [&](const Site& a, const Site& b) { return is_heavier(a, b, query.measure); });
  return sites;
}

Number ranked_value(const HeapSite& site, Measure measure) {
  return measure == Measure::growth ? site.growth_bytes() : measured(site, measure).value;
}

double ranked_margin(const HeapSite& site, Measure measure) {
  return measure == Measure::growth ? margin_of(site.growth_variance) : measured(site, measure).margin();
}

std::string line_identity(const Frame* culprit) {
  return group_name(culprit, Grouping::line) + (culprit != nullptr ? culprit->file.value_or("") : "");
}

Site named_site(const HeapSite& member, const Stacks& stacks, Symbolizer& symbolizer, Grouping grouping) {
  const Frame* culprit = symbolizer.culprit(stacks, member.stack);
  const bool names_code = grouping == Grouping::stack || grouping == Grouping::line;
  return {member, &stacks, culprit, 1,
          names_code && is_emergency_pool(symbolizer.stack(stacks, member.stack, 2))
              ? "(libstdc++'s reserve for exceptions, not a leak)"
              : group_name(culprit, grouping)};
}

std::optional<Number> SiteRanking::unattributed() const {
  return total ? std::optional(*total - ranked_value(sum, measure)) : std::nullopt;
}

double SiteRanking::share(const HeapSite& site) const {
  const Number whole =
      std::max<Number>({total.value_or(0), static_cast<Number>(measured(sum, measure).value), 1});
  return static_cast<double>(static_cast<Number>(measured(site, measure).value) / whole);
}

std::optional<std::string> why_no_sites(const Run& run) {
  bool heap_observed = false;
  for (const Process& process : run.processes) {
    if (!process.figures[Figure::allocated_bytes]) continue;
    if (process.stacks.mode != format::StackMode::off) return std::nullopt;
    heap_observed = true;
  }
  return heap_observed
             ? "no call sites, since stacks were off; record again without LIBSTAT_STACKS=off or --stacks off"
             : "no call sites, since the heap was not observed; the summary says why";
}

void require_sites(const Run& run) {
  if (const auto reason = why_no_sites(run)) throw Error(run.path + ": " + *reason);
}

void require_measure(const Run& run, Measure measure) {
  if (measure == Measure::slop && !run.figures[Figure::max_slop_bytes])
    throw Error(run.path + ": slop was not observed; the summary says why");
}

SiteRanking rank_sites(const Run& run, Symbolizer& symbolizer, const SiteQuery& query) {
  RunSites gathered = gather_sites(run);
  SiteRanking ranking;
  ranking.measure = query.measure;
  ranking.scope = apply_scope(run, query.scope, gathered);
  ranking.exact = std::all_of(run.processes.begin(), run.processes.end(),
                              [](const Process& process) {
                                return !process.observed || (process.stacks.mode == format::StackMode::all &&
                                                             !process.stacks.may_lack_samples);
                              }) &&
                  !ranking.scope.lacks_histories;
  ranking.peak_process = gathered.peak_process;
  ranking.peak_is_partial = gathered.peak_is_partial;
  ranking.total = exact_total(gathered.totals, info(measure_of_total(query)));
  ranking.total_has_inherited = total_has_inherited(run, ranking, measure_of_total(query));

  for (const SiteOfProcess& member : gathered.sites) ranking.sum.add(member.site);
  ranking.sites = group_sites(std::move(gathered.sites), symbolizer, query);
  const HeapSite all = ranking.sum;
  const auto set_errors = [&](HeapSite& site) {
    if (!ranking.exact) allow_for_missed_samples(site, all, usual_sample_bytes(all, gathered.totals));
    set_ceilings(site, gathered.totals);
  };
  set_errors(ranking.sum);
  for (Site& site : ranking.sites) set_errors(site);
  return ranking;
}

}  // namespace libstat
