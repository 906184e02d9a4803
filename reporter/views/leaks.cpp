// `statreport leaks`.
#include <CLI/CLI.hpp>
#include <memory>
#include <nlohmann/json.hpp>

#include "reporter/render/remarks.h"
#include "reporter/render/schema.h"
#include "reporter/scan/scan.h"
#include "reporter/views/growing.h"
#include "reporter/views/unreachable.h"

namespace libstat {
namespace {

std::vector<Note> leak_notes(const ViewRequest& request) {
  std::vector<Note> notes = growing_notes(request.run);
  for (const Note& note : request.run.notes) {
    if (note.leaves_partial(Figure::unreachable_bytes) &&
        std::ranges::count(notes, note.code, &Note::code) == 0)
      notes.push_back(note);
  }
  return notes_with_symbols(std::move(notes), request.symbolizer);
}

std::string render_leaks(const ViewRequest& request) {
  const std::string text = render_growing(request) + "\n" + unreachable_text(request);
  return text + notes_footer(leak_notes(request), request.terminal);
}

void write_leaks_json(const ViewRequest& request, JsonWriter& writer) {
  write_growing_json(request, writer);
  writer.add_members({{"schema", kJsonSchema},
                      {"unreachable", unreachable_json(request)},
                      {"notes", notes_json(leak_notes(request))}});
}

Json leaks_schema() {
  return schema_object({{"growing", growing_schema()},
                        {"schema", {{"const", kJsonSchema}}},
                        {"unreachable", unreachable_schema()},
                        {"notes", schema_reference("notes")}});
}

}  // namespace

View leaks_view() {
  const auto scans = std::make_shared<bool>();
  return {.name = "leaks",
          .description = "Name the code whose memory keeps growing, or is lost",
          .examples =
              "  statreport leaks trace.bin\n"
              "  statreport leaks --scan trace.bin     Also what nothing points to, in a running program",
          .text = render_leaks,
          .json = write_leaks_json,
          .schema = leaks_schema,
          .default_row_count = kDefaultRowCount,
          .add_options =
              [scans](CLI::App& command) {
                command.add_flag("--scan", *scans,
                                 "Pause the program, to find memory that nothing points to");
              },
          .prepare =
              [scans](const std::string& trace, const Selection& selection) {
                if (*scans) scan::scan_running(load_run(trace, selection));
              }};
}

}  // namespace libstat
