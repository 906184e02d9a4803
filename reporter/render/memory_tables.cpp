// `statreport memory`, `sizes` and `timeline`, as text.
#include <fmt/core.h>

#include "reporter/model/derived.h"
#include "reporter/model/notes.h"
#include "reporter/render/labels.h"
#include "reporter/render/remarks.h"
#include "reporter/render/tables.h"
#include "reporter/symbols/mappings.h"
#include "reporter/text/chart.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"
#include "reporter/text/table.h"

namespace libstat {
namespace {

using enum Figure;

constexpr size_t kUsualWidth = 80;
constexpr size_t kWidestChart = 160;
constexpr size_t kTimeRows = 12;
constexpr size_t kMapperFramesShown = 3;

// What `taken` columns of text leave of the line, for each of `count` pictures.
size_t picture_width(const Terminal& terminal, size_t taken, size_t count = 1) {
  return std::max<size_t>(
      (std::clamp(terminal.width.value_or(kUsualWidth), taken, kWidestChart) - taken) / count, 4);
}

Cell bar_cell(const Observed& value, const Observed& full, size_t width, Style style = Style::cyan) {
  return {bar(static_cast<double>(quotient(value, full).value_or(0)), width), style};
}

// Which of `count` equal stretches of the run holds the moment.
size_t stretch_at(double seconds, const Run& run, size_t count) {
  const double start = run.processes.front().start_seconds;
  const Number share = quotient(excess(seconds, start), run.timeline.back().seconds - start).value_or(1);
  return std::min(static_cast<size_t>(std::min<Number>(share, 1) * count), count - 1);
}

// The last point of each stretch that has any, with the highest heap and RSS of the stretch.
std::vector<TimelinePoint> thinned_timeline(const Run& run) {
  if (run.timeline.size() <= kTimeRows) return run.timeline;
  std::vector<TimelinePoint> rows;
  for (TimelinePoint point : run.timeline) {
    if (!rows.empty() &&
        stretch_at(rows.back().seconds, run, kTimeRows) == stretch_at(point.seconds, run, kTimeRows)) {
      const TimelinePoint& earlier = rows.back();
      point.max_live_bytes = std::max(point.max_live_bytes, earlier.max_live_bytes);
      if (earlier.memory && (!point.memory || earlier.memory->rss_bytes > point.memory->rss_bytes))
        point.memory = earlier.memory;
      rows.pop_back();
    }
    rows.push_back(point);
  }
  return rows;
}

Chart memory_chart(const Run& run, size_t width) {
  Chart chart{std::vector<double>(width), std::vector<double>(width),
              seconds_text(run.processes.front().start_seconds), seconds_text(run.timeline.back().seconds)};
  const auto draw = [](double& column, std::optional<uint64_t> bytes) {
    column = std::max(column, static_cast<double>(bytes.value_or(0)));
  };
  const Number peak_seconds = run.figures[max_live_at_seconds].value_or(0);
  size_t column = 0;
  uint64_t rss_bytes = 0;
  for (const TimelinePoint& point : run.timeline) {
    if (point.memory) rss_bytes = point.memory->rss_bytes;
    const size_t last = std::max(column, stretch_at(point.seconds, run, width));
    // Where within a long interval its highest value fell is known only for the peak.
    if (last - column <= 1) draw(chart.front[last], point.max_live_bytes);
    draw(chart.front[last], point.live_bytes);
    for (; column <= last; column++) {
      draw(chart.front[column], point.mean_live_bytes);
      draw(chart.back[column], rss_bytes);
    }
    column = last;
  }
  draw(chart.front[stretch_at(static_cast<double>(peak_seconds), run, width)],
       as_count(run.figures[max_live_bytes]));
  return chart;
}

std::string breakdown_text(const Figures& figures, const Terminal& terminal) {
  if (!figures[max_rss_bytes]) return "RSS was not observed.\n";
  std::string text = "Peak RSS " + bytes_text(figures[max_rss_bytes]);
  const Observed& rss = figures[breakdown_rss_bytes];
  if (!rss) return text + "\n";
  text += fmt::format("; these parts are of the highest sample, {}, at {}\n\n", bytes_text(rss),
                      seconds_text(figures[breakdown_at_seconds]));
  Table table({{"PART", Content::label}, {"RESIDENT"}, {"SHARE"}, {"", Content::label, 1}});
  const auto add_part = [&](std::string_view label, Figure figure) {
    table.add_row({std::string(label), bytes_text(figures[figure]),
                   percent_text(quotient(figures[figure], rss)),
                   bar_cell(figures[figure], rss, picture_width(terminal, 38))});
  };
  for (const MemoryPart& part : kMemoryParts) add_part(part.label, part.figure);
  add_part("other", breakdown_other_bytes);
  text += table.render(terminal);
  if (figures[untouched_bytes] > 0)
    text += fmt::format("\nAllocated but not resident at that sample (untouched): {}\n",
                        bytes_text(figures[untouched_bytes]));
  return text;
}

std::string parts_over_time(const Run& run, const Terminal& terminal) {
  Table table({{"TIME"},
               {"RSS"},
               {"LIVE"},
               {"SLOP", Content::number, 3},
               {"KEPT"},
               {"MAPPED"},
               {"FILES", Content::number, 2},
               {"PROFILER", Content::number, 4},
               {"OTHER", Content::number, 1}});
  for (const TimelinePoint& point : thinned_timeline(run)) {
    if (!point.memory) continue;
    std::vector<Cell> row{seconds_text(point.memory->seconds), bytes_text(point.memory->rss_bytes)};
    for (const MemoryPart& part : kMemoryParts) row.emplace_back(bytes_text(*point.memory.*part.bytes));
    row.emplace_back(
        bytes_text(has_parts(*point.memory) ? Observed(other_bytes(*point.memory)) : std::nullopt));
    table.add_row(std::move(row));
  }
  return table.empty() ? "" : "\n" + table.render(terminal);
}

std::string mapping_table(const Run& run, Symbolizer& symbolizer, size_t limit, const Terminal& terminal) {
  const std::vector<RankedMapping> mappings = rank_mappings(run, symbolizer);
  Table table({{"RESIDENT"}, {"MAPPED"}, {"CALLS", Content::number, 1}, {"MAPPED BY", Content::name}});
  for (const RankedMapping& mapping : std::span(mappings).first(std::min(limit, mappings.size()))) {
    const Stack stack = symbolizer.stack(mapping.process->stacks, mapping.stack, kMapperFramesShown);
    table.add_row({bytes_text(mapping.resident_bytes),
                   bytes_text(mapping.mapped_bytes),
                   with_commas(mapping.call_count),
                   {frame_label(stack.empty() ? nullptr : stack[0]), Style::cyan}});
    for (size_t i = 1; i < stack.size(); i++)
      table.add_row({"", "", "", {"  from " + frame_label(stack[i]), Style::dim}});
    if (run.processes.size() > 1)
      table.add_row({"", "", "", {"  in " + process_name(*mapping.process), Style::dim}});
  }
  return table.empty() ? "" : "\n" + table.render(terminal) + left_out_text(mappings.size(), limit);
}

}  // namespace

std::string render_memory(const Run& run, Symbolizer& symbolizer, size_t limit, const Terminal& terminal) {
  std::string text = breakdown_text(run.figures, terminal) + parts_over_time(run, terminal);
  text += mapping_table(run, symbolizer, limit, terminal);
  std::vector<Note> notes = notes_with_symbols(run.notes, symbolizer);
  if (run.advice) notes.insert(notes.begin(), {run.advice->code, run.advice->message, {}});
  return text + notes_footer(notes, terminal);
}

std::string render_sizes(const Run& run, const Terminal& terminal) {
  Observed most_calls, most_bytes;
  for (const SizeClass& sizes : run.sizes) {
    raise_to(most_calls, sizes.allocation_count);
    raise_to(most_bytes, sizes.allocated_bytes);
  }
  const size_t width = picture_width(terminal, 56, 2);
  Table table({{"SIZE"}, {"CALLS"}, {"", Content::label, 1}, {"BYTES"}, {"", Content::label, 2}});
  for (const SizeClass& sizes : run.sizes) {
    table.add_row({size_class_text(sizes), with_commas(sizes.allocation_count),
                   bar_cell(sizes.allocation_count, most_calls, width), bytes_text(sizes.allocated_bytes),
                   bar_cell(sizes.allocated_bytes, most_bytes, width, Style::magenta)});
  }
  const char* nothing =
      run.figures[allocated_bytes] ? "Nothing was allocated.\n" : "The heap was not observed.\n";
  return (table.empty() ? nothing : table.render(terminal)) + notes_footer(run.notes, terminal);
}

std::string render_timeline(const Run& run, const Terminal& terminal) {
  const Figures& figures = run.figures;
  std::string text = fmt::format("{} live heap, peak {}   {} RSS, peak {}\n\n",
                                 terminal.paint(Style::cyan, "█"), bytes_text(figures[max_live_bytes]),
                                 terminal.paint(Style::dim, "░"), bytes_text(figures[max_rss_bytes]));
  text += render_chart(memory_chart(run, picture_width(terminal, kChartMargin)), terminal);
  Table table({{"TIME"},
               {"LIVE"},
               {"HIGHEST"},
               {"RSS"},
               {"ALLOCATED", Content::number, 1},
               {"CALLS", Content::number, 3},
               {"CPU", Content::number, 2}});
  for (const TimelinePoint& point : thinned_timeline(run)) {
    table.add_row({seconds_text(point.seconds), bytes_text(point.live_bytes),
                   bytes_text(point.max_live_bytes),
                   bytes_text(point.memory ? Observed(point.memory->rss_bytes) : std::nullopt),
                   bytes_text(point.allocated_bytes), with_commas(point.allocation_count),
                   seconds_text(point.cpu_seconds)});
  }
  return text + "\n" + table.render(terminal) + notes_footer(run.notes, terminal);
}

}  // namespace libstat
