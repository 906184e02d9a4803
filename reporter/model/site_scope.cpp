#include "reporter/model/site_scope.h"

#include <fnmatch.h>

#include <set>

#include "reporter/error.h"
#include "reporter/model/arithmetic.h"
#include "reporter/model/history.h"
#include "reporter/text/quantity.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

void require_histories(const Run& run, const RunSites& gathered, const std::string& what) {
  for (const SiteOfProcess& member : gathered.sites) {
    if (!member.process->stacks.histories)
      throw Error(run.path + ": does not hold " + what + "; record again with this version of libstat");
  }
}

void keep_threads(const Run& run, const std::string& pattern, RunSites& gathered, ScopeOutcome& outcome) {
  require_histories(run, gathered, "the threads of its sites");
  std::set<std::pair<const Process*, int32_t>> chosen;
  Figures totals;
  for (const Process& process : run.processes) {
    for (const Thread& thread : process.threads) {
      if (!thread.tid ||
          (std::to_string(*thread.tid) != pattern && fnmatch(pattern.c_str(), thread.name.c_str(), 0) != 0))
        continue;
      chosen.emplace(&process, *thread.tid);
      for (const Figure figure : {Figure::allocated_bytes, Figure::allocation_count})
        add_to(totals[figure], thread.figures[figure]);
    }
  }
  if (chosen.empty())
    throw Error(run.path + ": no thread has the name or tid " + printable(pattern) +
                "; `statreport threads` lists them");
  std::erase_if(gathered.sites, [&](const SiteOfProcess& member) {
    outcome.has_shared_sites |= member.site.tid == 0;
    return !chosen.contains({member.process, member.site.tid});
  });
  gathered.totals = totals;
}

bool is_there_at(const Process& process, double seconds) {
  return process.stacks.histories && seconds >= process.start_seconds &&
         (seconds <= Moments(process).seconds(SIZE_MAX) || process.end.kind == EndKind::running);
}

double end_seconds(const Run& run) {
  double seconds = 0;
  for (const Process& process : run.processes) seconds = std::max(seconds, process.last_seen_seconds);
  return seconds;
}

// The process with the coarsest history decides the moment, and the others use their nearest to that.
When nearest_moment(const Run& run, When when) {
  if (when.kind != When::Kind::time) return when;
  if (when.seconds >= end_seconds(run)) return {When::Kind::end};
  When nearest = when;
  double coarsest_seconds = 0;
  for (const Process& process : run.processes) {
    if (!is_there_at(process, when.seconds)) continue;
    const Moments moments(process);
    if (moments.spacing_seconds() <= coarsest_seconds) continue;
    coarsest_seconds = moments.spacing_seconds();
    nearest.seconds = moments.seconds(moments.nearest(when.seconds));
  }
  return nearest;
}

std::optional<Number> seconds_of(const Run& run, const RunSites& gathered, When when) {
  if (when.kind == When::Kind::time) return when.seconds;
  if (when.kind == When::Kind::end) return end_seconds(run);
  return (gathered.peak_process != nullptr ? gathered.peak_process->figures
                                           : run.figures)[Figure::max_live_at_seconds];
}

// Where in the site's history the moment is. Empty if it is not there.
std::optional<size_t> index_of(const Process& process, When when) {
  if (!process.stacks.histories || when.kind == When::Kind::peak) return std::nullopt;
  const Moments moments(process);
  if (when.kind == When::Kind::end) return moments.end_index();
  return is_there_at(process, when.seconds) ? std::optional(moments.nearest(when.seconds)) : std::nullopt;
}

Estimate live_bytes_at(const SiteOfProcess& member, When when) {
  if (when.kind == When::Kind::peak) return member.site.live_at_peak_bytes;
  if (when.kind == When::Kind::end) return member.site.live_at_end_bytes;
  const auto index = index_of(*member.process, when);
  return index ? Moments(*member.process).live_bytes(member.site, *index) : Estimate{};
}

double variance_between(const SiteOfProcess& member, When from, When to) {
  const HeapSite& site = member.site;
  const auto first = index_of(*member.process, from);
  const auto last = index_of(*member.process, to);
  if (!first || !last || *first > *last || site.live_bytes.variance == 0 || site.earlier_bytes.variance == 0)
    return site.earlier_bytes.variance + site.live_bytes.variance;
  Series series;
  add_to_series(series, Moments(*member.process), site);
  return growth_variance(std::span(series).subspan(*first, *last - *first + 1));
}

void read_moments(const Run& run, const SiteScope& scope, When wanted, RunSites& gathered,
                  ScopeOutcome& outcome) {
  const auto is_past = [](When when) { return when.kind == When::Kind::time && when.seconds > 0; };
  const When at = nearest_moment(run, wanted);
  const When from = nearest_moment(run, scope.from.value_or(When{}));
  const bool needs_histories = is_past(at) || is_past(from);
  if (needs_histories)
    require_histories(run, gathered, "its sites' earlier moments, only the peak and the end");
  outcome.at_seconds = seconds_of(run, gathered, at);
  if (scope.from) outcome.from_seconds = seconds_of(run, gathered, from);
  if (outcome.at_seconds && outcome.from_seconds > outcome.at_seconds)
    throw Error(run.path + ": the moment of --from comes after that of --to; swap them");
  for (SiteOfProcess& member : gathered.sites) {
    const auto& histories = member.process->stacks.histories;
    outcome.lacks_histories |= needs_histories && histories && histories->is_partial;
    member.site.live_bytes = live_bytes_at(member, at);
    if (!scope.from) continue;
    member.site.earlier_bytes = live_bytes_at(member, from);
    member.site.growth_variance = variance_between(member, from, at);
  }
}

}  // namespace

std::optional<When> parse_when(std::string_view text) {
  if (text == "peak") return When{When::Kind::peak};
  if (text == "end") return When{When::Kind::end};
  const auto seconds = parse_quantity(text, Unit::seconds);
  return seconds ? std::optional(When{When::Kind::time, static_cast<double>(*seconds)}) : std::nullopt;
}

ScopeOutcome apply_scope(const Run& run, const SiteScope& scope, RunSites& gathered) {
  ScopeOutcome outcome;
  if (scope.thread) keep_threads(run, *scope.thread, gathered, outcome);
  if (scope.at) read_moments(run, scope, *scope.at, gathered, outcome);
  return outcome;
}

}  // namespace libstat
