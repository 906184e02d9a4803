// `statreport memory`.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "reporter/model/derived.h"
#include "reporter/render/remarks.h"
#include "reporter/render/schema.h"
#include "reporter/text/numbers.h"
#include "reporter/views/bars.h"
#include "reporter/views/mappings.h"
#include "reporter/views/timeline.h"
#include "reporter/views/view.h"

namespace libstat {
namespace {

std::string breakdown_text(const Figures& figures, const Terminal& terminal) {
  if (!figures[Figure::max_rss_bytes]) return "RSS was not observed.\n";
  std::string text = "Peak RSS " + bytes_text(figures[Figure::max_rss_bytes]);
  const Observed& rss = figures[Figure::breakdown_rss_bytes];
  if (!rss) return text + "\n";
  text += fmt::format("; these parts are of the highest sample, {}, at {}\n\n", bytes_text(rss),
                      seconds_text(figures[Figure::breakdown_at_seconds]));
  Table table({{"Part", Content::label}, {"Resident"}, {"Share"}, {"", Content::bar, 1}}, Titles::upper_case);
  constexpr size_t kTextWidth = 38;  // of the columns before the bar
  const auto add_part = [&](std::string_view label, Figure figure) {
    table.add_row({std::string(label), bytes_text(figures[figure]),
                   percent_text(quotient(figures[figure], rss)),
                   bar_cell(figures[figure], rss, picture_width(terminal, kTextWidth))});
  };
  for (const MemoryPart& part : kMemoryParts) add_part(part.label, part.figure);
  add_part("other", Figure::breakdown_other_bytes);
  text += table.render(terminal);
  if (figures[Figure::untouched_bytes] > 0)
    text += fmt::format("\nAllocated but not resident at that sample (untouched): {}\n",
                        bytes_text(figures[Figure::untouched_bytes]));
  return text;
}

std::string parts_over_time(const Run& run, const Terminal& terminal) {
  Table table({{"Time"},
               {"RSS"},
               {"Live"},
               {"Slop", Content::number, 3},
               {"Kept"},
               {"Mapped"},
               {"Stacks", Content::number, 3},
               {"Files", Content::number, 2},
               {"Profiler", Content::number, 4},
               {"Other", Content::number, 1}},
              Titles::upper_case);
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

std::string render_memory(const ViewRequest& request) {
  const Run& run = request.run;
  std::string text = breakdown_text(run.figures, request.terminal) + parts_over_time(run, request.terminal);
  text += render_mappings(request);
  std::vector<Note> notes = notes_with_symbols(run.notes, request.symbolizer);
  if (run.advice) notes.insert(notes.begin(), {run.advice->code, run.advice->message, {}});
  return text + notes_footer(notes, request.terminal);
}

Json memory_point_json(const MemoryPoint& point) {
  Json json{{"at_seconds", point.seconds}, {"rss_bytes", point.rss_bytes}};
  for (const MemoryPart& part : kMemoryParts) json[std::string(part.key)] = or_null(point.*part.bytes);
  json["other_bytes"] =
      figure_json(Unit::bytes, has_parts(point) ? Observed(other_bytes(point)) : std::nullopt);
  json["untouched_bytes"] = or_null(point.untouched_bytes);
  return json;
}

void write_memory_json(const ViewRequest& request, JsonWriter& writer) {
  const Run& run = request.run;
  writer.add_members(figures_json(run.figures)["memory"]);
  writer.start_list("timeline");
  for (const TimelinePoint& point : run.timeline) {
    if (point.memory) writer.add_item(memory_point_json(*point.memory));
  }
  write_mappings_json(request, writer);
  writer.add_members({{"advice", finding_json(run.advice)},
                      {"notes", notes_json(notes_with_symbols(run.notes, request.symbolizer))}});
}

Json memory_schema() {
  Json point = schema_object({{"at_seconds", schema_value("number", "When the sample was taken")},
                              {"rss_bytes", schema_value("integer", "RSS then")}});
  for (const MemoryPart& part : kMemoryParts)
    add_figure_property(point, info(part.figure), "memory.breakdown.");
  add_figure_property(point, info(Figure::breakdown_other_bytes), "memory.breakdown.");
  add_figure_property(point, info(Figure::untouched_bytes), "memory.");
  Json schema = schema_object({{"timeline", schema_array(point, "The parts of RSS over time")},
                               {"mappings", mappings_schema()},
                               {"advice", finding_schema("Why RSS is far above the heap")},
                               {"notes", schema_reference("notes")}});
  for (const FigureInfo& figure : kFigures) {
    if (figure.key.starts_with("memory.")) add_figure_property(schema, figure, "memory.");
  }
  return schema;
}

}  // namespace

View memory_view() {
  return {.name = "memory",
          .description = "Where RSS went, and the code that mapped memory",
          .examples = "  statreport memory trace.bin\n  statreport memory --process 2 trace.bin",
          .text = render_memory,
          .json = write_memory_json,
          .schema = memory_schema,
          .default_row_count = kDefaultRowCount};
}

}  // namespace libstat
