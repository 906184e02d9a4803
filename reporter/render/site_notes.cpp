#include "reporter/render/site_notes.h"

#include <fmt/core.h>

#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

// Below this, a sum of samples is far from normally distributed, and its interval is too narrow.
constexpr uint64_t kFewSamples = 30;

// Sites that explain less of the exact total than this have missed something.
constexpr double kFullCoverage = 0.95;

}  // namespace

std::string site_coverage_text(const SiteRanking& ranking) {
  const MeasureInfo& measure = info(ranking.measure);
  const Number sum = ranked_value(ranking.sum, ranking.measure);
  std::string text = "The sites add up to " + signed_text(measure.unit, sum);
  if (!ranking.exact) text += " ±" + figure_text(measure.unit, ranked_margin(ranking.sum, ranking.measure));
  if (ranking.total && sum > *ranking.total) {
    text += ", against the counted " + figure_text(measure.unit, ranking.total);
  } else if (ranking.total > 0) {
    text += fmt::format(", {} of the {}", percent_text(sum / *ranking.total, 0),
                        figure_text(measure.unit, ranking.total));
  }
  const ScopeOutcome& scope = ranking.scope;
  if (ranking.measure == Measure::growth) {
    text += fmt::format(" of growth from {} to {}. ", seconds_text(scope.from_seconds, 2),
                        seconds_text(scope.at_seconds, 2));
  } else if (ranking.measure == Measure::live) {
    text += fmt::format(" live at {}. ", seconds_text(scope.at_seconds, 2));
  } else {
    text += fmt::format(" {}. ", measure.what);
  }
  if (ranking.exact) return text + "Every allocation was recorded.";
  return text + fmt::format("They are estimates from {}; ± is the 95% confidence interval.",
                            counted(ranking.sum.sample_count, "sample"));
}

std::string signed_text(Unit unit, Number value) {
  return (value < 0 ? "-" : "") + figure_text(unit, std::abs(value));
}

std::vector<Note> site_notes(const Run& run, const SiteRanking& ranking) {
  std::vector<Note> notes;
  const auto add = [&](const char* code, std::string message) {
    notes.push_back({code, std::move(message), {}});
  };
  const Estimate& sum = measured(ranking.sum, ranking.measure);
  const bool misses_some = ranking.total && sum.value < kFullCoverage * *ranking.total;
  const bool lacks_inherited = ranking.total_has_inherited;
  const bool lacks_processes = ranking.peak_is_partial && ranking.measure == Measure::peak;
  // A shortfall beyond the margin shows that heavy samples were missed, and so that the errors are too
  // narrow.
  const bool falls_short = misses_some && !lacks_inherited && !lacks_processes &&
                           Number(sum.value) + sum.margin() < *ranking.total;
  const bool vague =
      falls_short || (sum.value == 0 ? misses_some : sum.margin() > static_cast<double>(sum.value) / 2);
  const bool was_sampled =
      std::any_of(run.processes.begin(), run.processes.end(), [](const Process& process) {
        return process.observed && process.stacks.mode != format::StackMode::all;
      });
  if (was_sampled && (ranking.sum.sample_count < kFewSamples || vague)) {
    add("few_samples",
        "too few allocations were sampled for a firm ranking; record with --stacks all (LIBSTAT_STACKS=all) "
        "for an exact one");
  }
  if (ranking.scope.lacks_histories)
    add("histories_omitted",
        "the trace had no room for the earlier moments of the smallest sites, which read as 0 then");
  if (ranking.scope.has_shared_sites) {
    add("sites_shared_by_threads",
        "past a limit of threads and stacks, allocations are not told apart by thread, and those are left "
        "out");
  }
  if (ranking.scope.from_seconds && ranking.scope.from_seconds == ranking.scope.at_seconds)
    add("same_moment", "--from and --to are nearest to the same recorded moment; choose them further apart");
  if (const Process* process = ranking.peak_process) {
    add("peak_of_one_process",
        fmt::format("\"at the peak\" is the peak of the largest process, {} (--process {}), since sites are "
                    "known only at each process's own peak",
                    program_name(process->command), process->id));
  } else if (lacks_processes) {
    add("peak_of_some_processes",
        "only processes that were at their own peak at the run's peak are counted; choose any other with "
        "--process");
  }
  if (lacks_inherited && misses_some) {
    add("inherited_blocks",
        "blocks inherited over a fork are in the total, but belong to the parent's sites");
  }
  for (const Note& note : run.notes) {
    if (note.leaves_partial(Figure::allocated_bytes) || note.leaves_partial(Figure::max_live_bytes) ||
        note.code == "records_lost" || note.code == "processes_folded")
      notes.push_back(note);
  }
  return notes;
}

}  // namespace libstat
