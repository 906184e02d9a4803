#include "reporter/views/sites.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "reporter/render/remarks.h"
#include "reporter/render/schema.h"
#include "reporter/render/site_notes.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"
#include "reporter/views/bars.h"

namespace libstat {
namespace {

std::string amount_text(const HeapSite& site, Measure measure) {
  return figure_text(info(measure).unit, measured(site, measure).value);
}

// The sites that add nothing to the measure are ranked last.
size_t nonzero_site_count(const SiteRanking& ranking) {
  const auto counts = [&](const Site& site) { return measured(site, ranking.measure).value > 0; };
  return static_cast<size_t>(std::count_if(ranking.sites.begin(), ranking.sites.end(), counts));
}

Json site_figures_json(const Run& run, const HeapSite& site) {
  const bool slop_known = run.figures[Figure::max_slop_bytes].has_value();
  Json json;
  Json errors;
  for (const MeasureInfo& measure : kMeasures) {
    const std::string key(measure.key);
    const bool known = slop_known || measure.member != &HeapSite::slop_bytes;
    json[key] = known ? Json((site.*measure.member).value) : Json();
    errors[key] = known ? figure_json(measure.unit, std::ceil((site.*measure.member).margin())) : Json();
  }
  json["sample_count"] = site.sample_count;
  json["error"] = std::move(errors);
  return json;
}

Json site_figures_schema() {
  Json figures;
  for (const MeasureInfo& measure : kMeasures)
    figures[std::string(measure.key)] = schema_value("number?", measure.title);
  const Json errors = schema_object(figures, schema_value("object", "Half the width of each 95% interval"));
  figures.update(
      {{"sample_count", schema_value("integer", "The samples behind the figures")}, {"error", errors}});
  return schema_object(figures);
}

}  // namespace

Table site_table(const ViewRequest& request, const SiteRanking& ranking, Grouping grouping,
                 size_t caller_count) {
  std::vector<Measure> others{Measure::peak, Measure::end, Measure::allocated, Measure::calls};
  std::erase(others, ranking.measure);
  std::vector<Column> columns{{"", Content::bar, 0, Shown::on_page},
                              {std::string(info(ranking.measure).title)},
                              {"Error", Content::number, 0, shown_if(!ranking.exact)},
                              {"Share"}};
  for (const Measure other : others) {
    columns.push_back({std::string(info(other).title), Content::number, other == Measure::end ? 3 : 1});
  }
  const bool by_path = grouping == Grouping::file || grouping == Grouping::module;
  columns.push_back({"Site", by_path ? Content::label : Content::name});

  Table table(columns);
  for (const Site& site : first_rows(ranking.sites, std::min(request.limit, nonzero_site_count(ranking)))) {
    const Estimate& estimate = measured(site, ranking.measure);
    std::vector<Cell> row{
        bar_cell(ranking.share(site), 1),
        {amount_text(site, ranking.measure), Style::bold},
        {"±" + percent_text(estimate.margin() / static_cast<double>(estimate.value), 0), Style::dim},
        percent_text(ranking.share(site))};
    for (const Measure other : others) row.emplace_back(amount_text(site, other));
    row.emplace_back(site.key, Style::cyan);
    table.add_row(std::move(row));

    const Stack stack = request.symbolizer.stack(*site.stacks, site.stack, by_path ? 0 : caller_count + 1);
    for (size_t depth = 1; depth < stack.size() && stack[depth - 1]->function != "main"; depth++) {
      const char* link = depth == 1 && site.stack_count > 1 ? "e.g. from " : "from ";
      table.add_detail(link + frame_label(stack[depth]));
    }
  }
  return table;
}

std::string render_sites(const ViewRequest& request, const SiteQuery& query, size_t caller_count) {
  const auto& [run, symbolizer, limit, terminal] = request;
  require_sites(run);
  require_measure(run, query.measure);
  const SiteRanking ranking = rank_sites(run, symbolizer, query);
  const Table table = site_table(request, ranking, query.grouping, caller_count);
  std::string text;
  if (!table.empty())
    text = table.render(terminal) + left_out_text(nonzero_site_count(ranking), limit) + "\n";
  text += wrap(site_coverage_text(ranking), terminal.width.value_or(SIZE_MAX), "");
  return text + notes_text(notes_with_symbols(site_notes(run, ranking), symbolizer), terminal);
}

Json site_json(const ViewRequest& request, const Site& site) {
  Json json = site_figures_json(request.run, site);
  json["name"] = site.key;
  json["stack_count"] = site.stack_count;
  // Adding a key copies the other members, so both keys come before either stack.
  json["stack"] = nullptr;
  json["wrappers"] = stack_json(request.symbolizer.wrappers(*site.stacks, site.stack));
  json["stack"] = stack_json(request.symbolizer.stack(*site.stacks, site.stack));
  return json;
}

Json site_schema() {
  return schema_object(
      {{"name", schema_value("string", "Names the group")},
       {"stack_count", schema_value("integer", "The stacks in the group; the heaviest is given")},
       {"stack", schema_reference("stack")},
       {"wrappers", schema_reference("stack")}},
      site_figures_schema());
}

void write_sites_json(const ViewRequest& request, const SiteQuery& query, JsonWriter& writer) {
  const Run& run = request.run;
  require_sites(run);
  const SiteRanking ranking = rank_sites(run, request.symbolizer, query);
  writer.start_list("sites");
  for (const Site& site : first_rows(ranking.sites, request.limit)) writer.add_item(site_json(request, site));
  writer.add_members(
      {{"schema", kJsonSchema},
       {"ranked_by", info(query.measure).key},
       {"exact", ranking.exact},
       {"exact_total", figure_json(info(query.measure).unit, ranking.total)},
       {"sum", site_figures_json(run, ranking.sum)},
       {"peak_process_id", ranking.peak_process != nullptr ? Json(ranking.peak_process->id) : Json()},
       {"notes", notes_json(notes_with_symbols(site_notes(run, ranking), request.symbolizer))}});
}

Json sites_schema() {
  return schema_object(
      {{"sites", schema_array(site_schema(), "Heaviest first")},
       {"schema", {{"const", kJsonSchema}}},
       {"ranked_by", schema_value("string", "The key of the figure that they are ranked by")},
       {"exact", schema_value("boolean", "Whether every allocation was sampled")},
       {"exact_total", schema_value("number?", "The counted figure that their sum estimates")},
       {"sum", site_figures_schema()},
       {"peak_process_id", schema_value("integer?", "Set if the peak is this process's own")},
       {"notes", schema_reference("notes")}});
}

}  // namespace libstat
