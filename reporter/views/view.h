// A view is a command that reads one trace and prints it as text or as JSON. To add one, write a file that
// returns a View, and name it in list.cpp. Its options, help, manual, completion and schema follow from that.
#pragma once

#include <functional>
#include <span>

#include "reporter/model/load.h"
#include "reporter/render/json.h"
#include "reporter/symbols/symbolizer.h"
#include "reporter/text/terminal.h"

// NOLINTNEXTLINE(readability-identifier-naming): CLI11's own name.
namespace CLI {
class App;
}

namespace libstat {

inline constexpr size_t kDefaultRowCount = 10;

struct ViewRequest {
  const Run& run;
  Symbolizer& symbolizer;
  size_t limit;  // the most rows of each list
  Terminal terminal;
};

struct View {
  std::string name;
  std::string description;
  std::string examples;  // indented lines, for --help
  std::function<std::string(const ViewRequest&)> text;
  std::function<void(const ViewRequest&, JsonWriter&)> json;
  Json (*schema)();
  // Set for a view that ranks code, which then takes --limit and the symbol options.
  std::optional<size_t> default_row_count{};
  // Options besides TRACE, --json, --pid and --process. They may write to state that `text` and `json` share.
  std::function<void(CLI::App&)> add_options{};
  // May add to the trace before it is read.
  std::function<void(const std::string& trace, const Selection&)> prepare{};
};

std::vector<View> all_views();

// The JSON Schema of `statreport --json`, with a definition for each view. docs/statreport.schema.json is a
// copy.
std::string render_json_schema();

template <class Row>
std::span<const Row> first_rows(const std::vector<Row>& rows, size_t limit) {
  return std::span(rows).first(std::min(limit, rows.size()));
}

}  // namespace libstat
