// `statreport timeline`.
#include "reporter/views/timeline.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "reporter/model/derived.h"
#include "reporter/render/remarks.h"
#include "reporter/render/schema.h"
#include "reporter/text/chart.h"
#include "reporter/text/numbers.h"
#include "reporter/views/bars.h"
#include "reporter/views/view.h"

namespace libstat {
namespace {

constexpr size_t kTimeRows = 12;

// Which of `count` equal stretches of the run holds the moment.
size_t stretch_at(double seconds, const Run& run, size_t count) {
  const double start = run.processes.front().start_seconds;
  const Number share = quotient(excess(seconds, start), run.timeline.back().seconds - start).value_or(1);
  return std::min(static_cast<size_t>(std::min<Number>(share, 1) * count), count - 1);
}

Chart memory_chart(const Run& run, size_t width) {
  Chart chart{std::vector<double>(width), std::vector<double>(width),
              seconds_text(run.processes.front().start_seconds), seconds_text(run.timeline.back().seconds)};
  const auto plot = [](double& column, std::optional<uint64_t> bytes) {
    column = std::max(column, static_cast<double>(bytes.value_or(0)));
  };
  const Number peak_seconds = run.figures[Figure::max_live_at_seconds].value_or(0);
  size_t column = 0;
  uint64_t rss_bytes = 0;
  for (const TimelinePoint& point : run.timeline) {
    if (point.memory) rss_bytes = point.memory->rss_bytes;
    const size_t last = std::max(column, stretch_at(point.seconds, run, width));
    // An interval that spans several columns does not say which of them had its highest value.
    if (last - column <= 1) plot(chart.front[last], point.max_live_bytes);
    plot(chart.front[last], point.live_bytes);
    for (; column <= last; column++) {
      plot(chart.front[column], point.mean_live_bytes);
      plot(chart.back[column], rss_bytes);
    }
    column = last;
  }
  plot(chart.front[stretch_at(static_cast<double>(peak_seconds), run, width)],
       as_count(run.figures[Figure::max_live_bytes]));
  return chart;
}

std::string render_timeline(const ViewRequest& request) {
  const Run& run = request.run;
  const Terminal& terminal = request.terminal;
  const Figures& figures = run.figures;
  std::string text =
      fmt::format("{} live heap, peak {}   {} RSS, peak {}\n\n", terminal.paint(Style::cyan, "█"),
                  bytes_text(figures[Figure::max_live_bytes]), terminal.paint(Style::dim, "░"),
                  bytes_text(figures[Figure::max_rss_bytes]));
  text += render_chart(memory_chart(run, picture_width(terminal, kChartMargin)), terminal);
  Table table({{"Time"},
               {"Live"},
               {"Highest"},
               {"RSS"},
               {"Allocated", Content::number, 1},
               {"Calls", Content::number, 3},
               {"CPU", Content::number, 2}},
              Titles::upper_case);
  for (const TimelinePoint& point : thinned_timeline(run)) {
    table.add_row({seconds_text(point.seconds), bytes_text(point.live_bytes),
                   bytes_text(point.max_live_bytes),
                   bytes_text(point.memory ? Observed(point.memory->rss_bytes) : std::nullopt),
                   bytes_text(point.allocated_bytes), with_commas(point.allocation_count),
                   seconds_text(point.cpu_seconds)});
  }
  return text + "\n" + table.render(terminal) + notes_footer(run.notes, terminal);
}

Json timeline_point_json(const TimelinePoint& point) {
  Json json{{"seconds", point.seconds},
            {"live_bytes", or_null(point.live_bytes)},
            {"slop_bytes", or_null(point.slop_bytes)},
            {"min_live_bytes", or_null(point.min_live_bytes)},
            {"mean_live_bytes", or_null(point.mean_live_bytes)},
            {"max_live_bytes", or_null(point.max_live_bytes)},
            {"rss_bytes", point.memory ? Json(point.memory->rss_bytes) : Json()}};
  for (const auto& total : kRunningCounts) json[total.key] = or_null(point.*total.value);
  for (const auto& total : kRunningTimes) json[total.key] = or_null(point.*total.value);
  return json;
}

void write_timeline_json(const ViewRequest& request, JsonWriter& writer) {
  writer.start_list("timeline");
  for (const TimelinePoint& point : request.run.timeline) writer.add_item(timeline_point_json(point));
  writer.add_members({{"notes", notes_json(request.run.notes)}});
}

Json timeline_schema() {
  Json point{{"seconds", schema_value("number", "When it was taken")},
             {"live_bytes", schema_value("integer?", "Live bytes then")},
             {"slop_bytes", schema_value("integer?", "Slop then")},
             {"min_live_bytes", schema_value("integer?", "Lowest live bytes since the previous point")},
             {"mean_live_bytes", schema_value("integer?", "Mean live bytes since the previous point")},
             {"max_live_bytes", schema_value("integer?", "Highest live bytes since the previous point")},
             {"rss_bytes", schema_value("integer?", "Highest sample of RSS since the previous point")}};
  const auto so_far = [](Figure figure) { return fmt::format("{} so far", info(figure).key); };
  for (const auto& total : kRunningCounts) point[total.key] = schema_value("integer?", so_far(total.figure));
  for (const auto& total : kRunningTimes) point[total.key] = schema_value("number?", so_far(total.figure));
  return schema_object({{"timeline", schema_array(schema_object(point), "In time order")},
                        {"notes", schema_reference("notes")}});
}

}  // namespace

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

View timeline_view() {
  return {.name = "timeline",
          .description = "The heap and RSS over time",
          .examples = "  statreport timeline trace.bin\n  statreport timeline --json trace.bin",
          .text = render_timeline,
          .json = write_timeline_json,
          .schema = timeline_schema};
}

}  // namespace libstat
