// `statreport sizes`.
#include "reporter/views/sizes.h"

#include <nlohmann/json.hpp>

#include "reporter/render/remarks.h"
#include "reporter/render/schema.h"
#include "reporter/text/numbers.h"
#include "reporter/views/bars.h"
#include "reporter/views/view.h"

namespace libstat {
namespace {

// "0", "16 - 31", "8,589,934,592 and more".
std::string size_class_text(const SizeClass& size_class) {
  const std::string from = with_commas(size_class.min_bytes);
  if (!size_class.max_bytes) return from + " and more";
  return size_class.max_bytes == size_class.min_bytes ? from
                                                      : from + " - " + with_commas(*size_class.max_bytes);
}

std::string render_sizes(const ViewRequest& request) {
  const Run& run = request.run;
  const Table table = size_table(run, request.terminal);
  const char* nothing =
      run.figures[Figure::allocated_bytes] ? "Nothing was allocated.\n" : "The heap was not observed.\n";
  return (table.empty() ? nothing : table.render(request.terminal)) +
         notes_footer(run.notes, request.terminal);
}

void write_sizes_json(const ViewRequest& request, JsonWriter& writer) {
  const Run& run = request.run;
  Json classes = run.figures[Figure::allocated_bytes] ? Json::array() : Json();
  for (const SizeClass& sizes : run.sizes) {
    classes.push_back({{"min_bytes", sizes.min_bytes},
                       {"max_bytes", or_null(sizes.max_bytes)},
                       {"allocation_count", sizes.allocation_count},
                       {"allocated_bytes", sizes.allocated_bytes}});
  }
  writer.add_members({{"sizes", classes}, {"notes", notes_json(run.notes)}});
}

Json sizes_schema() {
  Json classes = schema_value("array?", "The size classes in use, smallest first");
  classes["items"] =
      schema_object({{"min_bytes", schema_value("integer", "The smallest request of the class")},
                     {"max_bytes", schema_value("integer?", "The largest; null for the last class")},
                     {"allocation_count", schema_value("integer", "Allocations in the class")},
                     {"allocated_bytes", schema_value("integer", "The bytes that they requested")}});
  return schema_object({{"sizes", classes}, {"notes", schema_reference("notes")}});
}

}  // namespace

Table size_table(const Run& run, const Terminal& terminal) {
  Observed most_calls, most_bytes;
  for (const SizeClass& sizes : run.sizes) {
    raise_to(most_calls, sizes.allocation_count);
    raise_to(most_bytes, sizes.allocated_bytes);
  }
  constexpr size_t kTextWidth = 56;  // of the columns beside the two bars
  const size_t width = picture_width(terminal, kTextWidth, 2);
  Table table({{"Size"}, {"Calls"}, {"", Content::bar, 1}, {"Bytes"}, {"", Content::bar, 2}},
              Titles::upper_case);
  for (const SizeClass& sizes : run.sizes) {
    table.add_row({size_class_text(sizes), with_commas(sizes.allocation_count),
                   bar_cell(sizes.allocation_count, most_calls, width), bytes_text(sizes.allocated_bytes),
                   bar_cell(sizes.allocated_bytes, most_bytes, width, Style::magenta)});
  }
  return table;
}

View sizes_view() {
  return {.name = "sizes",
          .description = "Allocations by size",
          .examples = "  statreport sizes trace.bin\n  statreport sizes --json trace.bin",
          .text = render_sizes,
          .json = write_sizes_json,
          .schema = sizes_schema};
}

}  // namespace libstat
