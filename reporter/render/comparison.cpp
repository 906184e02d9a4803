// A comparison for people: as text, and as Markdown.
#include "reporter/render/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"
#include "reporter/text/table.h"

namespace libstat {
namespace {

constexpr char kNoCell[] = "-----";
constexpr size_t kMostRemarksShown = 20;

struct Grid {
  std::string title;
  std::vector<std::vector<std::string>> rows;  // the headings first
};

std::string value_cell(const Metric& metric, const Reading& reading) {
  if (!reading.mean) return reading.run_count > 0 && metric.figure ? "(no result)" : kNoCell;
  const Number value = metric.unit() == Unit::ratio ? *reading.mean * 100 : *reading.mean;
  int decimals = metric.unit() == Unit::seconds || metric.unit() == Unit::ratio ? 3 : 0;
  if (metric.unit() == Unit::seconds && !reading.from_log && value < 0.1L) decimals = 6;
  return fixed_text(value, decimals) + (reading.why_partial ? " (partial)" : "");
}

std::string change_cell(const Metric& metric, const Reading& reading) {
  const std::string mark = reading.beyond_noise.value_or(false) ? "*" : "";
  if (reading.from_zero) return "0 -> " + value_cell(metric, reading) + mark;
  return reading.ratio ? change_text(*reading.ratio) + mark : value_cell(metric, reading);
}

std::string overall_cell(const Overall& overall, const OverallRow& row) {
  const std::optional<Number>& ratio = overall.*row.ratio;
  if (row.ratio == &Overall::max && overall.from_zero_count > 0) return "from 0";
  if (!ratio) return kNoCell;
  // As nofib-analyse has it, a mean always has a sign.
  return *ratio == 1 && row.ratio != &Overall::min && row.ratio != &Overall::max ? "+0.0%"
                                                                                 : change_text(*ratio);
}

using GridColumn = std::pair<const MetricTable*, size_t>;  // a table and a side

Grid program_grid(const Comparison& comparison, Grid grid, const std::vector<GridColumn>& columns) {
  for (size_t program = 0; program < comparison.programs.size(); program++) {
    auto& row = grid.rows.emplace_back(1, comparison.programs[program]);
    for (const auto& [table, side] : columns)
      row.push_back(change_cell(table->metric, table->rows[program][side]));
  }
  for (const OverallRow& overall : kOverallRows) {
    auto& row = grid.rows.emplace_back(1, std::string(overall.title));
    for (const auto& [table, side] : columns) row.push_back(overall_cell(table->overall[side], overall));
  }
  return grid;
}

void add_suite_grids(const Comparison& comparison, std::vector<Grid>& grids) {
  for (size_t side = 1; side < comparison.sides.size(); side++) {
    Grid overview{fmt::format("{} against {}", comparison.sides[side], comparison.sides[0]), {{"Program"}}};
    std::vector<GridColumn> columns;
    for (const MetricTable& table : comparison.tables) {
      if (table.metric.overview_title.empty()) continue;
      overview.rows[0].emplace_back(table.metric.overview_title);
      columns.emplace_back(&table, side);
    }
    grids.push_back(program_grid(comparison, overview, columns));
  }
  for (const MetricTable& table : comparison.tables) {
    Grid grid{std::string(table.metric.title), {{"Program"}}};
    std::vector<GridColumn> columns;
    for (const std::string& side : comparison.sides) {
      columns.emplace_back(&table, columns.size());
      grid.rows[0].push_back(side);
    }
    grids.push_back(program_grid(comparison, grid, columns));
  }
}

// With one program, every closing row would only repeat its change.
Grid single_program_grid(const Comparison& comparison) {
  Grid grid{comparison.programs[0], {{"Figure", comparison.sides[0]}}};
  for (size_t side = 1; side < comparison.sides.size(); side++)
    grid.rows[0].insert(grid.rows[0].end(), {comparison.sides[side], "Change"});
  grid.rows[0].emplace_back("Key");
  for (const MetricTable& table : comparison.tables) {
    auto& row = grid.rows.emplace_back(1, std::string(table.metric.title));
    for (const Reading& reading : table.rows[0]) {
      row.push_back(value_cell(table.metric, reading));
      if (row.size() > 2)
        row.push_back(reading.ratio || reading.from_zero ? change_cell(table.metric, reading) : kNoCell);
    }
    row.emplace_back(table.metric.key());
  }
  return grid;
}

Grid site_grid(const ChangedSites& changed) {
  const Unit unit = info(changed.measure).unit;
  Grid grid{"", {{"Site", "Before", "After", "Change"}}};
  for (const SiteChange& site : changed.sites) {
    std::string change = (site.change() > 0 ? "+" : "") + figure_text(unit, site.change());
    if (site.margin > 0) change += " ± " + figure_text(unit, site.margin);
    grid.rows.push_back({site.label, site.before ? figure_text(unit, *site.before) : "unknown",
                         figure_text(unit, site.after), site.before ? change : "unknown"});
  }
  return grid;
}

std::vector<Grid> comparison_grids(const Comparison& comparison) {
  std::vector<Grid> grids;
  if (comparison.programs.size() == 1) {
    grids.push_back(single_program_grid(comparison));
  } else {
    add_suite_grids(comparison, grids);
  }
  for (const ChangedSites& changed : comparison.sites) {
    grids.emplace_back(site_grid(changed)).title =
        fmt::format("Sites that changed most in {}: bytes {}", comparison.sides[changed.side],
                    info(changed.measure).what);
  }
  return grids;
}

std::vector<std::string> comparison_footnotes(const Comparison& comparison) {
  bool has_repeats = false;
  bool has_zero = false;
  for (const MetricTable& table : comparison.tables) {
    for (const auto& row : table.rows)
      has_repeats |= std::any_of(row.begin(), row.end(),
                                 [](const Reading& reading) { return reading.beyond_noise.has_value(); });
    for (const Overall& overall : table.overall)
      has_zero |= overall.from_zero_count + overall.to_zero_count > 0;
  }
  std::vector<std::string> notes{
      "Figures are bytes, seconds or counts. For a native program GC is the allocator, and total memory is "
      "peak RSS."};
  if (has_repeats)
    notes.emplace_back("A * marks a change that is beyond the noise of the repeats, at 99% confidence.");
  if (has_zero && comparison.programs.size() > 1)
    notes.emplace_back("A change from or to 0 has no logarithm, so the mean and s.d. leave it out.");
  const size_t shown = std::min(comparison.remarks.size(), kMostRemarksShown);
  for (size_t i = 0; i < shown; i++) notes.push_back("Note: " + comparison.remarks[i]);
  if (shown < comparison.remarks.size())
    notes.push_back(fmt::format("{} more notes are in --format json.", comparison.remarks.size() - shown));
  return notes;
}

bool is_left_aligned(const Grid& grid, size_t column) {
  return column == 0 || (grid.rows[0][0] == "Figure" && column + 1 == grid.rows[0].size());
}

std::string grid_text(const Grid& grid, const Terminal& terminal) {
  std::vector<Column> columns;
  for (const std::string& heading : grid.rows[0]) {
    const bool is_key = !columns.empty() && is_left_aligned(grid, columns.size());
    columns.push_back({heading,
                       is_key            ? Content::label
                       : columns.empty() ? Content::name
                                         : Content::number,
                       is_key ? 1 : 0});
  }
  Table table(columns);
  for (size_t i = 1; i < grid.rows.size(); i++) table.add_row({grid.rows[i].begin(), grid.rows[i].end()});
  return table.render(terminal);
}

// Also keeps a name from becoming a link or a mention.
std::string markdown_text(std::string_view raw) {
  std::string text;
  for (const char byte : printable(raw)) {
    if (byte == '<' || byte == '&') {
      text += byte == '<' ? "&lt;" : "&amp;";
    } else if (byte == '@' || (byte == '/' && text.ends_with(':')) ||
               (byte == '.' && text.ends_with("www"))) {
      text += fmt::format("{}&#8203;", byte);
    } else {
      if (std::string_view("\\`*_[]|~#$").find(byte) != std::string_view::npos) text += '\\';
      text += byte;
    }
  }
  return text;
}

}  // namespace

std::string change_text(Number ratio) {
  if (ratio == 1) return "0.0%";
  const Number percent = (ratio - 1) * 100;
  int decimals = 1;
  const auto rounds_to = [&](Number value) {
    return percent != value && std::abs(percent - value) * std::pow(10, decimals) <= 0.5;
  };
  while (decimals < 6 && rounds_to(-100)) decimals++;
  return (percent > 0 ? "+" : "") + fixed_text(percent, decimals) + "%";
}

std::string render_changed_sites(const ChangedSites& changed, const Terminal& terminal) {
  return grid_text(site_grid(changed), terminal);
}

std::string render_comparison_text(const Comparison& comparison, const Terminal& terminal) {
  std::string text;
  for (const Grid& grid : comparison_grids(comparison)) {
    text += fmt::format("{}\n\n{}\n", terminal.paint(Style::bold, printable(grid.title)),
                        grid_text(grid, terminal));
  }
  for (const std::string& note : comparison_footnotes(comparison))
    text += wrap(printable(note), terminal.width.value_or(SIZE_MAX), "  ");
  return text;
}

std::string render_comparison_markdown(const Comparison& comparison) {
  std::string text;
  for (const Grid& grid : comparison_grids(comparison)) {
    text += fmt::format("### {}\n\n", markdown_text(grid.title));
    for (const auto& row : grid.rows) {
      for (const std::string& cell : row) text += fmt::format("| {} ", markdown_text(cell));
      text += "|\n";
      if (&row != grid.rows.data()) continue;
      for (size_t column = 0; column < row.size(); column++)
        text += is_left_aligned(grid, column) ? "|:---" : "|---:";
      text += "|\n";
    }
    text += "\n";
  }
  for (const std::string& note : comparison_footnotes(comparison))
    text += fmt::format("- {}\n", markdown_text(note));
  return text;
}

}  // namespace libstat
