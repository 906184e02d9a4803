#include "reporter/views/growing.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "reporter/model/trend.h"
#include "reporter/render/remarks.h"
#include "reporter/render/schema.h"
#include "reporter/symbols/growing.h"
#include "reporter/text/numbers.h"
#include "reporter/views/sites.h"

namespace libstat {

std::string render_growing(const ViewRequest& request) {
  if (!can_find_growth(request.run)) return "Growth could not be judged.\n";
  const std::vector<GrowingSite> sites = find_growing_sites(request.run, request.symbolizer);
  if (sites.empty()) return "No site's memory keeps growing.\n";
  Table table(
      {{"Growth an hour"}, {"Error"}, {"Holds"}, {"Since", Content::number, 1}, {"Site", Content::name}});
  for (const GrowingSite& growing : first_rows(sites, request.limit)) {
    table.add_row(
        {{bytes_text(growing.bytes_per_second * kSecondsPerHour), Style::bold},
         {"±" + percent_text(margin_of(growing.variance) / growing.bytes_per_second, 0), Style::dim},
         bytes_text(growing.site.live_at_end_bytes.value),
         duration_text(growing.since_seconds),
         {growing.site.key, Style::cyan}});
    add_callers(table, request, growing.site, kDefaultCallerCount);
  }
  return table.render(request.terminal) + left_out_text(sites.size(), request.limit);
}

void write_growing_json(const ViewRequest& request, JsonWriter& writer) {
  const std::vector<GrowingSite> sites = find_growing_sites(request.run, request.symbolizer);
  writer.start_list("growing");
  for (const GrowingSite& growing : first_rows(sites, request.limit)) {
    Json json = site_json(request, growing.site);
    json["bytes_per_second"] = growing.bytes_per_second;
    json["error"]["bytes_per_second"] = margin_of(growing.variance);
    json["since_seconds"] = growing.since_seconds;
    writer.add_item(json);
  }
}

Json growing_schema() {
  const Json site = schema_object(
      {{"bytes_per_second", schema_value("number", "How fast its live bytes rise; `error` has it too")},
       {"since_seconds", schema_value("number", "The rate is of the time from then on")}},
      site_schema());
  return schema_array(site, "The code whose memory keeps growing, fastest first");
}

std::vector<Note> growing_notes(const Run& run) {
  std::vector<Note> notes;
  const auto has_sites_only = [](const Process& process) {
    return !process.stacks.histories && !process.stacks.sites.empty();
  };
  if (const auto reason = why_no_sites(run)) {
    notes.push_back({"growth_unknown", *reason, {}});
  } else if (std::any_of(run.processes.begin(), run.processes.end(), has_sites_only)) {
    notes.push_back(
        {"growth_unknown",
         "the trace does not hold its sites' earlier moments; record again with this version of libstat",
         {}});
  } else if (!can_find_growth(run)) {
    notes.push_back(
        {"growth_unknown",
         fmt::format(
             "no process that lasted to the end ran for {} s; `statreport sites --by end` shows what was "
             "not freed",
             kShortestTrendSeconds),
         {}});
  }
  for (const Note& note : run.notes) {
    if (note.leaves_partial(Figure::max_live_bytes) || note.code == "records_lost") notes.push_back(note);
  }
  return notes;
}

}  // namespace libstat
