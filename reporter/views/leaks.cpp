// `statreport leaks`.
#include <nlohmann/json.hpp>

#include "reporter/render/remarks.h"
#include "reporter/render/schema.h"
#include "reporter/views/growing.h"

namespace libstat {
namespace {

std::vector<Note> leak_notes(const ViewRequest& request) {
  return notes_with_symbols(growing_notes(request.run), request.symbolizer);
}

std::string render_leaks(const ViewRequest& request) {
  const std::string text = render_growing(request);
  return text + notes_footer(leak_notes(request), request.terminal);
}

void write_leaks_json(const ViewRequest& request, JsonWriter& writer) {
  write_growing_json(request, writer);
  writer.add_members(
      {{"schema", kJsonSchema}, {"unreachable", nullptr}, {"notes", notes_json(leak_notes(request))}});
}

Json leaks_schema() {
  return schema_object({{"growing", growing_schema()},
                        {"schema", {{"const", kJsonSchema}}},
                        {"unreachable", schema_value("object?", "Null if the memory was never scanned")},
                        {"notes", schema_reference("notes")}});
}

}  // namespace

View leaks_view() {
  return {.name = "leaks",
          .description = "Name the code whose memory keeps growing",
          .examples = "  statreport leaks trace.bin",
          .text = render_leaks,
          .json = write_leaks_json,
          .schema = leaks_schema,
          .default_row_count = kDefaultRowCount};
}

}  // namespace libstat
