#include "reporter/render/many.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "reporter/render/json.h"
#include "reporter/render/remarks.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"
#include "reporter/text/table.h"

namespace libstat {
namespace {

// A run stands out if it is this many times above or below the median of the others.
constexpr Number kOutlierFactor = 1.5;

struct SpreadRow {
  Figure figure;
  const char* label;
  // For the figures that can make an outlier: the least difference that is not noise.
  Number noticeable = 0;
};

// Exact figures come first, since they choose the outlier ahead of the noisy ones.
constexpr SpreadRow kSpreadRows[] = {
    {Figure::max_live_bytes, "Maximum residency", 64 << 10},
    {Figure::allocated_bytes, "Bytes allocated", 64 << 10},
    {Figure::allocation_count, "Allocations", 1000},
    {Figure::copied_bytes, "Copied by realloc"},
    {Figure::average_live_bytes, "Average residency"},
    {Figure::end_live_bytes, "Live at the end"},
    {Figure::max_slop_bytes, "Maximum slop"},
    {Figure::max_rss_bytes, "Peak RSS", 4 << 20},
    {Figure::breakdown_retained_bytes, "Freed but kept"},
    {Figure::breakdown_mapped_bytes, "Mapped"},
    {Figure::task_count, "Threads"},
    {Figure::work_balance, "Work balance"},
    {Figure::lock_contended_count, "Contended locks"},
    {Figure::lock_wait_seconds, "Lock wait", 0.1},
    {Figure::spin_count, "Spins"},
    {Figure::yield_count, "Yields"},
    {Figure::page_faults, "Page faults"},
    {Figure::context_switches, "Context switches"},
    {Figure::init_cpu_seconds, "INIT time"},
    {Figure::mutator_cpu_seconds, "MUT time"},
    {Figure::allocator_cpu_seconds, "ALLOC time"},
    {Figure::profiler_cpu_seconds, "PROF time"},
    {Figure::exit_cpu_seconds, "EXIT time"},
    {Figure::total_cpu_seconds, "Total time", 0.1},
    {Figure::total_wall_seconds, "Elapsed", 0.1},
    {Figure::alloc_bytes_per_second, "Alloc rate"},
    {Figure::productivity_cpu, "Productivity"},
};

struct RunValue {
  Number value;
  const Run* run;
};

// The runs in which the figure was observed, lowest first.
std::vector<RunValue> sorted_values(const std::vector<Run>& runs, Figure figure) {
  std::vector<RunValue> values;
  for (const Run& run : runs) {
    if (const auto value = run.figures[figure]) values.push_back({*value, &run});
  }
  std::stable_sort(values.begin(), values.end(),
                   [](const RunValue& a, const RunValue& b) { return a.value < b.value; });
  return values;
}

Number median_of_runs(const std::vector<RunValue>& sorted) {
  return (sorted[(sorted.size() - 1) / 2].value + sorted[sorted.size() / 2].value) / 2;
}

struct Outlier {
  RunValue own;
  const SpreadRow* row;
  Number others_median;
};

// The high ones first, and each run once.
std::vector<Outlier> find_outliers(const std::vector<Run>& runs) {
  std::vector<Outlier> outliers;
  for (const bool high : {true, false}) {
    for (const SpreadRow& row : kSpreadRows) {
      std::vector<RunValue> others = sorted_values(runs, row.figure);
      // Of two runs, the lower is only the other side of the higher.
      if (row.noticeable == 0 || others.size() < (high ? 2U : 3U)) continue;
      const RunValue own = high ? others.back() : others.front();
      others.erase(high ? others.end() - 1 : others.begin());
      const Number median = median_of_runs(others);
      const auto [low, top] = std::minmax(own.value, median);
      const bool named = std::any_of(outliers.begin(), outliers.end(), [&](const Outlier& outlier) {
        return outlier.own.run == own.run || outlier.row == &row;
      });
      if (!named && top >= kOutlierFactor * low && top - low >= row.noticeable)
        outliers.push_back({own, &row, median});
    }
  }
  return outliers;
}

std::string run_identity(const Run& run) {
  const Process& first = run.processes.front();
  return fmt::format("{} (pid {} on {})", run.path, id_text(first.pid), run.host);
}

Table spread_table(const std::vector<Run>& runs) {
  Table table({{"", Content::label},
               {"Minimum"},
               {"Median"},
               {"Maximum"},
               {"Highest in", Content::label},
               {"", Content::text}});
  for (const SpreadRow& row : kSpreadRows) {
    const std::vector<RunValue> values = sorted_values(runs, row.figure);
    if (values.empty() || values.back().value == 0) continue;
    const Unit unit = info(row.figure).unit;
    const std::string lowest = figure_text(unit, values.front().value);
    const std::string highest = figure_text(unit, values.back().value);
    const size_t missing = runs.size() - values.size();
    table.add_row({row.label,
                   lowest,
                   figure_text(unit, median_of_runs(values)),
                   highest,
                   {lowest == highest ? "" : values.back().run->path, Style::dim},
                   missing == 0 ? "" : "not observed in " + counted(missing, "trace")});
  }
  return table;
}

// One line for each kind of note that leaves figures incomplete.
std::vector<std::string> incomplete_remarks(const std::vector<Run>& runs) {
  std::map<std::string, std::vector<std::pair<const Run*, const Note*>>> by_code;
  for (const Run& run : runs) {
    for (const Note& note : run.notes) {
      if (note.partial.empty()) continue;
      auto& found = by_code[note.code];
      if (found.empty() || found.back().first != &run) found.emplace_back(&run, &note);
    }
  }
  std::vector<std::string> remarks;
  for (const auto& [code, found] : by_code) {
    const std::string more = found.size() > 1 ? " and " + counted(found.size() - 1, "other") : "";
    remarks.push_back(fmt::format("{}{}: {}", found[0].first->path, more, found[0].second->message));
  }
  return remarks;
}

}  // namespace

std::string render_many(const std::vector<Run>& runs, const Terminal& terminal) {
  const std::string program = program_name(runs.front().processes.front().command);
  const bool one_program = std::all_of(runs.begin(), runs.end(), [&](const Run& run) {
    return program_name(run.processes.front().command) == program;
  });
  std::string text =
      fmt::format("{} of {}\n\n{}\n", counted(runs.size(), "trace"),
                  one_program ? printable(program) : "several programs", spread_table(runs).render(terminal));
  const std::vector<Outlier> outliers = find_outliers(runs);
  for (const auto& [own, row, others_median] : outliers) {
    const Unit unit = info(row->figure).unit;
    const std::string line =
        fmt::format("{}. {} {}, against a median of {} in the others.", run_identity(*own.run), row->label,
                    figure_text(unit, own.value), figure_text(unit, others_median));
    text += remark_text("Outlier", line, terminal);
  }
  if (outliers.empty()) text += "No trace stands out.\n";
  for (const std::string& remark : incomplete_remarks(runs)) text += remark_text("Note", remark, terminal);
  return text;
}

std::string render_many_json(const std::vector<Run>& runs) {
  Json spreads = Json::object();
  for (const FigureInfo& figure : kFigures) {
    const std::vector<RunValue> values = sorted_values(runs, figure.figure);
    Json& spread = spreads[std::string(figure.key)];
    if (values.empty()) continue;
    spread = {{"min", figure_json(figure.unit, values.front().value)},
              {"median", figure_json(figure.unit, median_of_runs(values))},
              {"max", figure_json(figure.unit, values.back().value)},
              {"min_trace", values.front().run->path},
              {"max_trace", values.back().run->path},
              {"trace_count", values.size()}};
  }
  Json outliers = Json::array();
  for (const auto& [own, row, others_median] : find_outliers(runs)) {
    const FigureInfo& figure = info(row->figure);
    outliers.push_back({{"trace", own.run->path},
                        {"key", figure.key},
                        {"value", figure_json(figure.unit, own.value)},
                        {"others_median", figure_json(figure.unit, others_median)}});
  }
  Json traces = Json::array();
  for (const Run& run : runs) {
    const Process& first = run.processes.front();
    traces.push_back({{"path", run.path},
                      {"host", run.host},
                      {"pid", or_null(first.pid)},
                      {"command", first.command},
                      {"run", account_json(run)}});
  }
  return json_text(
      {{"schema", kJsonSchema}, {"outliers", outliers}, {"figures", spreads}, {"traces", traces}});
}

}  // namespace libstat
