#include "reporter/symbols/sites.h"

#include <algorithm>
#include <span>
#include <unordered_map>
#include <utility>

#include "reporter/error.h"
#include "reporter/model/run_sites.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

void add_site(HeapSite& sum, const HeapSite& part) {
  sum.sample_count += part.sample_count;
  sum.live_at_end_count.add(part.live_at_end_count);
  for (const MeasureInfo& measure : kMeasures) (sum.*measure.member).add(part.*measure.member);
}

// The gap between samples varies, and the variance that a site's own samples show is too low whenever it
// happened to miss the rare heavy ones. Two more samples, as heavy as the run's are, restore the coverage.
void allow_for_missed_samples(HeapSite& site, const HeapSite& all) {
  const auto ratio = [](double part, uint64_t whole) {
    return whole == 0 ? 0 : part / static_cast<double>(whole);
  };
  const auto sample_weight = [&](const Estimate& estimate) {
    return ratio(estimate.variance, estimate.sampled());
  };
  for (const MeasureInfo& measure : kMeasures) {
    Estimate& estimate = site.*measure.member;
    if (estimate.variance == 0) continue;
    const auto value = static_cast<double>(estimate.sampled());
    // Samples are spaced in bytes, so what one stands for in calls or slop depends on the site's sizes.
    const bool in_requested_bytes = measure.unit == Unit::bytes && measure.total;
    const double usual = in_requested_bytes ? sample_weight(all.*measure.member)
                                            : sample_weight(all.allocated_bytes) *
                                                  ratio(value, site.allocated_bytes.sampled());
    const double weight = std::min(value, std::max(sample_weight(estimate), usual));
    estimate.variance += 2 * weight * weight;
  }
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

// What the samples leave of the exact total is at some site, so each allows for its share of that.
// Even one whose samples were all certain may have had other blocks passed over.
void allow_for_shortfall(SiteRanking& ranking, Measure measure, Number total) {
  const auto member = info(measure).member;
  const Number sum = (ranking.sum.*member).value;
  if (sum == 0 || total <= sum) return;
  for (Site& site : ranking.sites) {
    Estimate& estimate = site.*member;
    const auto share = static_cast<double>((total - sum) * estimate.value / sum);
    estimate.variance = std::max(estimate.variance, share * share);
  }
}

std::optional<Number> exact_total(const Figures& totals, const MeasureInfo& measure) {
  return measure.total ? totals[*measure.total] : std::nullopt;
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

// Equal for the stacks of one group, and for no others.
std::string group_identity(const SiteOfProcess& member, const Frame* culprit, Grouping grouping,
                           Symbolizer& symbolizer) {
  if (grouping == Grouping::stack) {
    const Stack stack = symbolizer.stack(*member.stacks, member.site.stack);
    const auto bytes = std::as_bytes(std::span(stack));
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
  std::string name = group_name(culprit, grouping);
  if (grouping == Grouping::line && culprit != nullptr) name += culprit->file.value_or("");
  return name;
}

bool is_heavier(const HeapSite& a, const HeapSite& b, Measure measure) {
  return std::pair(measured(a, measure).value, a.allocated_bytes.value) >
         std::pair(measured(b, measure).value, b.allocated_bytes.value);
}

// `members` come heaviest first, and add up to `remaining`.
std::vector<Site> group_sites(const std::vector<SiteOfProcess>& members, uint64_t remaining,
                              Symbolizer& symbolizer, const SiteQuery& query) {
  std::vector<Site> sites;
  std::unordered_map<std::string, size_t> groups;
  // Many stacks share a culprit, and naming one is slow.
  std::unordered_map<const Frame*, size_t> group_of_culprit;
  const double negligible = query.negligible_share * static_cast<double>(remaining);
  for (const SiteOfProcess& member : members) {
    if (static_cast<double>(remaining) < negligible) break;
    remaining -= measured(member.site, query.measure).value;
    const Frame* culprit = symbolizer.culprit(*member.stacks, member.site.stack);
    const auto [known, is_new] = group_of_culprit.try_emplace(culprit);
    size_t& group = known->second;
    if (is_new || query.grouping == Grouping::stack) {
      group = groups.try_emplace(group_identity(member, culprit, query.grouping, symbolizer), sites.size())
                  .first->second;
    }
    if (group == sites.size()) {
      sites.push_back({member.site, member.stacks, culprit, 1, group_name(culprit, query.grouping)});
    } else {
      add_site(sites[group], member.site);
      sites[group].stack_count++;
    }
  }
  return sites;
}

}  // namespace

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
  ranking.exact = std::all_of(run.processes.begin(), run.processes.end(), [](const Process& process) {
    return !process.observed || process.stacks.mode == format::StackMode::all;
  });
  ranking.peak_process = gathered.peak_process;
  ranking.peak_is_partial = gathered.peak_is_partial;
  ranking.total = exact_total(gathered.totals, info(query.measure));
  ranking.total_has_inherited = total_has_inherited(run, ranking, query.measure);

  std::vector<SiteOfProcess>& members = gathered.sites;
  for (const SiteOfProcess& member : members) add_site(ranking.sum, member.site);
  set_ceilings(ranking.sum, gathered.totals);
  if (query.negligible_share > 0)
    std::erase_if(members,
                  [&](const auto& member) { return measured(member.site, query.measure).value == 0; });
  std::stable_sort(members.begin(), members.end(),
                   [&](const auto& a, const auto& b) { return is_heavier(a.site, b.site, query.measure); });

  ranking.sites = group_sites(members, measured(ranking.sum, query.measure).value, symbolizer, query);
  for (Site& site : ranking.sites) {
    allow_for_missed_samples(site, ranking.sum);
    set_ceilings(site, gathered.totals);
  }
  for (const Measure measure : {Measure::peak, Measure::end, Measure::allocated, Measure::calls}) {
    const bool may_fall_short =
        total_has_inherited(run, ranking, measure) || (measure == Measure::peak && ranking.peak_is_partial);
    if (!ranking.exact && !may_fall_short)
      allow_for_shortfall(ranking, measure, exact_total(gathered.totals, info(measure)).value_or(0));
  }
  std::stable_sort(ranking.sites.begin(), ranking.sites.end(),
                   [&](const Site& a, const Site& b) { return is_heavier(a, b, query.measure); });
  return ranking;
}

}  // namespace libstat
