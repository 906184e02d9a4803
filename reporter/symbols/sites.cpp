#include "reporter/symbols/sites.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <unordered_map>
#include <utility>

#include "reporter/error.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

// A process's sites are known only at its own peak. They stand for another moment if its heap stayed
// within this share of that peak all the while between.
constexpr Number kPlateauTolerance = 0.05;

struct SiteSource {
  const Process* process;
  bool at_peak;
};

struct StackOfProcess {
  HeapSite site;
  const Stacks* stacks;
};

void add_estimate(Estimate& sum, const Estimate& part) {
  sum.value += part.value;
  sum.variance += part.variance;
}

void add_site(HeapSite& sum, const HeapSite& part) {
  sum.sample_count += part.sample_count;
  add_estimate(sum.live_at_end_count, part.live_at_end_count);
  for (const MeasureInfo& measure : kMeasures) add_estimate(sum.*measure.member, part.*measure.member);
}

// The gap between samples varies, and the variance that a site's own samples show is too low whenever it
// happened to miss the rare heavy ones. Two more samples, as heavy as the run's are, restore the coverage.
void allow_for_missed_samples(HeapSite& site, const HeapSite& all) {
  const auto ratio = [](double part, uint64_t whole) {
    return whole == 0 ? 0 : part / static_cast<double>(whole);
  };
  const auto sample_weight = [&](const Estimate& estimate) {
    return ratio(estimate.variance, estimate.value);
  };
  for (const MeasureInfo& measure : kMeasures) {
    Estimate& estimate = site.*measure.member;
    if (estimate.variance == 0) continue;
    const auto value = static_cast<double>(estimate.value);
    // Samples are spaced in bytes, so what one stands for in calls or slop depends on the site's sizes.
    const bool in_requested_bytes = measure.unit == Unit::bytes && measure.total;
    const double usual = in_requested_bytes
                             ? sample_weight(all.*measure.member)
                             : sample_weight(all.allocated_bytes) * ratio(value, site.allocated_bytes.value);
    const double weight = std::min(value, std::max(sample_weight(estimate), usual));
    estimate.variance += 2 * weight * weight;
  }
}

// Blocks inherited over a fork belong to the parent's sites.
Number own_peak_bytes(const Process& process) {
  return process.figures[Figure::max_live_bytes].value_or(0) -
         process.figures[Figure::inherited_bytes].value_or(0);
}

bool holds_its_peak_at(const Process& process, Number seconds) {
  const auto peak_seconds = process.figures[Figure::max_live_at_seconds];
  const bool running = process.end.kind == EndKind::running;
  if (!peak_seconds || seconds < process.start_seconds || (seconds > process.last_seen_seconds && !running)) {
    return false;
  }
  if (seconds == *peak_seconds) return true;
  const Number from = std::min(*peak_seconds, seconds);
  const Number to = std::max(*peak_seconds, seconds);
  const Number floor_bytes =
      process.figures[Figure::max_live_bytes].value_or(0) - kPlateauTolerance * own_peak_bytes(process);
  const auto high = [&](std::optional<uint64_t> bytes) { return bytes.value_or(0) >= floor_bytes; };
  Number previous_seconds = process.start_seconds;
  for (const TimelinePoint& point : process.timeline) {
    const Number start = std::exchange(previous_seconds, point.seconds);
    if (point.seconds > from && point.seconds < to &&
        !high(start > from ? point.min_live_bytes : point.live_bytes)) {
      return false;
    }
    // The moment itself has no sample. The heap was high then if it was on average, or before and after.
    if (start < seconds && seconds <= point.seconds && !high(point.mean_live_bytes) &&
        !(seconds > *peak_seconds && high(point.live_bytes))) {
      return false;
    }
  }
  return true;
}

// A fork's inherited blocks are at the sites of its parent's peak, if that is when it took them.
bool keeps_the_peak_of(const Process& parent, const Process& fork) {
  const Number floor_bytes = (1 - kPlateauTolerance) * fork.figures[Figure::inherited_bytes].value_or(0);
  for (const TimelinePoint& point : fork.timeline) {
    if (point.min_live_bytes.value_or(0) < floor_bytes) return false;
    if (point.seconds >= fork.figures[Figure::max_live_at_seconds]) break;
  }
  return holds_its_peak_at(parent, fork.start_seconds);
}

// Every process, and whether the sites at its own peak were live at the run's.
std::vector<SiteSource> site_sources(const Run& run) {
  const auto peak_seconds = run.figures[Figure::max_live_at_seconds];
  std::vector<SiteSource> sources;
  std::unordered_map<uint32_t, size_t> index_of_id;
  for (const Process& process : run.processes) {
    index_of_id[process.id] = sources.size();
    sources.push_back({&process, peak_seconds && holds_its_peak_at(process, *peak_seconds)});
  }
  for (size_t i = sources.size(); i-- > 0;) {
    const Process& fork = *sources[i].process;
    const auto parent = index_of_id.find(fork.parent_id.value_or(0));
    if (!sources[i].at_peak || !fork.forked || parent == index_of_id.end()) continue;
    SiteSource& above = sources[parent->second];
    above.at_peak = above.at_peak || keeps_the_peak_of(*above.process, fork);
  }
  return sources;
}

std::optional<Number> exact_total(const Figures& figures, Measure measure) {
  const auto figure = info(measure).total;
  return figure ? figures[*figure] : std::nullopt;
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
std::string group_identity(const StackOfProcess& member, const Frame* culprit, Grouping grouping,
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

SiteRanking rank_sources(const std::vector<SiteSource>& sources, Symbolizer& symbolizer,
                         const SiteQuery& query) {
  SiteRanking ranking;
  ranking.measure = query.measure;
  const auto weight = [&](const HeapSite& site) { return measured(site, query.measure).value; };

  std::vector<StackOfProcess> members;
  for (const auto& [process, at_peak] : sources) {
    if (process->observed && process->stacks.mode != format::StackMode::all) ranking.exact = false;
    if (process->stacks.mode == format::StackMode::off) continue;
    if (members.empty()) members.reserve(process->stacks.sites.size());
    for (HeapSite site : process->stacks.sites) {
      if (!at_peak) site.live_at_peak_bytes = {};
      add_site(ranking.sum, site);
      if (query.negligible_share == 0 || weight(site) > 0) members.push_back({site, &process->stacks});
    }
  }
  const auto heavier = [&](const HeapSite& a, const HeapSite& b) {
    return std::pair(weight(a), a.allocated_bytes.value) > std::pair(weight(b), b.allocated_bytes.value);
  };
  std::stable_sort(members.begin(), members.end(),
                   [&](const StackOfProcess& a, const StackOfProcess& b) { return heavier(a.site, b.site); });

  std::unordered_map<std::string, size_t> groups;
  // Many stacks share a culprit, and naming one is slow.
  std::unordered_map<const Frame*, size_t> group_of_culprit;
  uint64_t remaining = weight(ranking.sum);
  const double negligible = query.negligible_share * static_cast<double>(remaining);
  for (const StackOfProcess& member : members) {
    if (static_cast<double>(remaining) < negligible) break;
    remaining -= weight(member.site);
    const Frame* culprit = symbolizer.culprit(*member.stacks, member.site.stack);
    const auto [known, is_new] = group_of_culprit.try_emplace(culprit);
    size_t& group = known->second;
    if (is_new || query.grouping == Grouping::stack) {
      group =
          groups
              .try_emplace(group_identity(member, culprit, query.grouping, symbolizer), ranking.sites.size())
              .first->second;
    }
    if (group == ranking.sites.size()) {
      ranking.sites.push_back({member.site, member.stacks, culprit, 1, group_name(culprit, query.grouping)});
    } else {
      add_site(ranking.sites[group], member.site);
      ranking.sites[group].stack_count++;
    }
  }
  for (Site& site : ranking.sites) allow_for_missed_samples(site, ranking.sum);
  std::stable_sort(ranking.sites.begin(), ranking.sites.end(), heavier);
  return ranking;
}

}  // namespace

double margin(const Estimate& estimate) {
  return estimate.variance > 0 ? 1.96 * std::sqrt(estimate.variance) : 0;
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

SiteRanking rank_sites(const Process& process, Symbolizer& symbolizer, const SiteQuery& query) {
  SiteRanking ranking = rank_sources({{&process, true}}, symbolizer, query);
  ranking.total = exact_total(process.figures, query.measure);
  return ranking;
}

SiteRanking rank_sites(const Run& run, Symbolizer& symbolizer, const SiteQuery& query) {
  if (run.processes.size() == 1) return rank_sites(run.processes.front(), symbolizer, query);

  const Process* largest = &run.processes.front();
  std::vector<SiteSource> sources = site_sources(run);
  Number known_bytes = 0;
  Number end_bytes = 0;
  for (const auto& [process, at_peak] : sources) {
    if (at_peak) known_bytes += own_peak_bytes(*process);
    if (own_peak_bytes(*process) > own_peak_bytes(*largest)) largest = process;
    end_bytes += process->figures[Figure::end_live_bytes].value_or(0);
  }
  const bool mostly_known = 2 * known_bytes >= run.figures[Figure::max_live_bytes].value_or(0);
  if (!mostly_known) {
    for (SiteSource& source : sources) source.at_peak = source.process == largest;
  }

  SiteRanking ranking = rank_sources(sources, symbolizer, query);
  ranking.peak_process = mostly_known ? nullptr : largest;
  ranking.peak_is_partial =
      mostly_known && known_bytes < (1 - kPlateauTolerance) * run.figures[Figure::max_live_bytes].value_or(0);
  const bool of_largest = !mostly_known && query.measure == Measure::peak;
  ranking.total = exact_total(of_largest ? largest->figures : run.figures, query.measure);
  // Each process has an end of its own.
  if (ranking.total && query.measure == Measure::end) ranking.total = end_bytes;
  return ranking;
}

}  // namespace libstat
