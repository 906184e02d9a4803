#include "reporter/render/sites.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "reporter/render/json.h"
#include "reporter/render/remarks.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"
#include "reporter/text/table.h"

namespace libstat {
namespace {

// Below this, a sum of samples is far from normally distributed, and its interval is too narrow.
constexpr uint64_t kFewSamples = 30;

std::string amount_text(const HeapSite& site, Measure measure) {
  return figure_text(info(measure).unit, measured(site, measure).value);
}

Table site_table(const SiteRanking& ranking, Symbolizer& symbolizer, Grouping grouping, size_t row_count,
                 size_t caller_count) {
  std::vector<Measure> others{Measure::peak, Measure::end, Measure::allocated, Measure::calls};
  std::erase(others, ranking.measure);
  std::vector<Column> columns{{std::string(info(ranking.measure).title)}};
  if (!ranking.exact) columns.push_back({"Error"});
  columns.push_back({"Share"});
  for (const Measure other : others) {
    columns.push_back({std::string(info(other).title), Content::number, other == Measure::end ? 3 : 1});
  }
  const bool by_path = grouping == Grouping::file || grouping == Grouping::module;
  columns.push_back({"Site", by_path ? Content::label : Content::name});

  Table table(columns);
  for (size_t i = 0; i < row_count; i++) {
    const Site& site = ranking.sites[i];
    const Estimate& estimate = measured(site, ranking.measure);
    std::vector<Cell> row{{amount_text(site, ranking.measure), Style::bold}};
    if (!ranking.exact)
      row.emplace_back("±" + percent_text(estimate.margin() / static_cast<double>(estimate.value), 0),
                       Style::dim);
    row.emplace_back(percent_text(ranking.share(site)));
    for (const Measure other : others) row.emplace_back(amount_text(site, other));
    row.emplace_back(site.key, Style::cyan);
    table.add_row(row);

    const Stack stack = symbolizer.stack(*site.stacks, site.stack, by_path ? 0 : caller_count + 1);
    for (size_t depth = 1; depth < stack.size() && stack[depth - 1]->function != "main"; depth++) {
      row.assign(columns.size(), "");
      const char* link = depth == 1 && site.stack_count > 1 ? "e.g. from" : "from";
      row.back() = {fmt::format("  {} {}", link, frame_label(stack[depth])), Style::dim};
      table.add_row(row);
    }
  }
  return table;
}

Json site_figures_json(const HeapSite& site, bool slop_known) {
  Json json;
  Json errors;
  for (const MeasureInfo& measure : kMeasures) {
    const std::string key(measure.key);
    const bool known = slop_known || measure.member != &HeapSite::slop_bytes;
    json[key] = known ? Json((site.*measure.member).value) : Json();
    errors[key] = known ? figure_json(measure.unit, std::ceil((site.*measure.member).margin())) : Json();
  }
  json["sample_count"] = site.sample_count;
  json["error"] = std::move(errors);
  return json;
}

// An object's text without its closing brace, so that more members can follow.
std::string open_object(const Json& object) {
  std::string text = json_line(object);
  text.pop_back();
  return text;
}

}  // namespace

std::string site_coverage_text(const SiteRanking& ranking) {
  const MeasureInfo& measure = info(ranking.measure);
  const Estimate& sum = measured(ranking.sum, ranking.measure);
  std::string text = "The sites add up to " + amount_text(ranking.sum, ranking.measure);
  if (!ranking.exact) text += " ±" + figure_text(measure.unit, sum.margin());
  if (ranking.total && sum.value > *ranking.total) {
    text += ", which is within the error of the " + figure_text(measure.unit, ranking.total);
  } else if (ranking.total > 0) {
    text += fmt::format(", {} of the {}", percent_text(sum.value / *ranking.total, 0),
                        figure_text(measure.unit, ranking.total));
  }
  text += fmt::format(" {}. ", measure.what);
  if (ranking.exact) return text + "Every allocation was recorded.";
  return text + fmt::format("They are estimates from {}; ± is the 95% confidence interval.",
                            counted(ranking.sum.sample_count, "sample"));
}

std::vector<Note> site_notes(const Run& run, const SiteRanking& ranking) {
  std::vector<Note> notes;
  const auto add = [&](const char* code, std::string message) {
    notes.push_back({code, std::move(message), {}});
  };
  const Estimate& sum = measured(ranking.sum, ranking.measure);
  const bool misses_some = ranking.total && sum.value < 0.95 * *ranking.total;
  const bool lacks_inherited = ranking.total_has_inherited;
  const bool lacks_processes = ranking.peak_is_partial && ranking.measure == Measure::peak;
  // A shortfall beyond the margin shows that heavy samples were missed, and so that the errors are too
  // narrow.
  const bool falls_short = misses_some && !lacks_inherited && !lacks_processes &&
                           Number(sum.value) + sum.margin() < *ranking.total;
  const bool vague =
      falls_short || (sum.value == 0 ? misses_some : sum.margin() > static_cast<double>(sum.value) / 2);
  if (!ranking.exact && (ranking.sum.sample_count < kFewSamples || vague)) {
    add("few_samples",
        "too few allocations were sampled for a firm ranking; record with --stacks all (LIBSTAT_STACKS=all) "
        "for an exact one");
  }
  if (ranking.exact && sum.lowered_by > 0) {
    add("sites_lowered",
        fmt::format(
            "the sites were counted at slightly different moments, so together they were lowered by {} "
            "to fit the total",
            figure_text(info(ranking.measure).unit, sum.lowered_by)));
  }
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
    if (note.leaves_partial(Figure::allocated_bytes) || note.leaves_partial(Figure::max_live_bytes))
      notes.push_back(note);
  }
  return notes;
}

std::string render_sites(const Run& run, Symbolizer& symbolizer, const SiteQuery& query, size_t limit,
                         size_t caller_count, const Terminal& terminal) {
  require_measure(run, query.measure);
  const SiteRanking ranking = rank_sites(run, symbolizer, query);
  const auto count =
      static_cast<size_t>(std::count_if(ranking.sites.begin(), ranking.sites.end(), [&](const Site& site) {
        return measured(site, query.measure).value > 0;
      }));
  const size_t rows = std::min(count, limit);

  std::string text;
  if (rows > 0) {
    text = site_table(ranking, symbolizer, query.grouping, rows, caller_count).render(terminal);
    text += left_out_text(count, rows) + "\n";
  }
  text += wrap(site_coverage_text(ranking), terminal.width.value_or(SIZE_MAX), "");
  return text + notes_text(notes_with_symbols(site_notes(run, ranking), symbolizer), terminal);
}

std::string render_sites_json(const Run& run, Symbolizer& symbolizer, const SiteQuery& query, size_t limit) {
  const SiteRanking ranking = rank_sites(run, symbolizer, query);
  const size_t count = std::min(ranking.sites.size(), limit);
  const bool slop_known = run.figures[Figure::max_slop_bytes].has_value();

  // Frames repeat across stacks, and a document of them all would take many times the memory of its text.
  std::unordered_map<const Frame*, std::string> frame_texts;
  std::string text = "{\"sites\":[";
  const auto append_frames = [&](std::string_view key, const Stack& stack) {
    text += fmt::format(",\"{}\":[", key);
    for (const Frame* frame : stack) {
      std::string& frame_text = frame_texts[frame];
      if (frame_text.empty()) frame_text = json_line(frame_json(*frame));
      text.append(text.ends_with('[') ? "" : ",").append(frame_text);
    }
    text += ']';
  };
  for (size_t i = 0; i < count; i++) {
    const Site& site = ranking.sites[i];
    Json figures = site_figures_json(site, slop_known);
    figures["name"] = site.key;
    figures["stack_count"] = site.stack_count;
    text += (i == 0 ? "\n" : ",\n") + open_object(figures);
    append_frames("stack", symbolizer.stack(*site.stacks, site.stack));
    append_frames("wrappers", symbolizer.wrappers(*site.stacks, site.stack));
    text += '}';
  }
  const Json rest{
      {"schema", kJsonSchema},
      {"ranked_by", info(query.measure).key},
      {"exact", ranking.exact},
      {"exact_total", figure_json(info(query.measure).unit, ranking.total)},
      {"sum", site_figures_json(ranking.sum, slop_known)},
      {"peak_process_id", ranking.peak_process != nullptr ? Json(ranking.peak_process->id) : Json()},
      {"notes", notes_json(notes_with_symbols(site_notes(run, ranking), symbolizer))}};
  text += "\n],\n" + json_line(rest).substr(1) + "\n";
  return text;
}

}  // namespace libstat
