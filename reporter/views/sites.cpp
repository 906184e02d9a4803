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
#include "reporter/views/mappings.h"

namespace libstat {
namespace {

// Sites that add nothing to the measure have no row.
std::vector<const Site*> shown_sites(const SiteRanking& ranking) {
  std::vector<const Site*> sites;
  for (const Site& site : ranking.sites) {
    if (ranked_value(site, ranking.measure) != 0) sites.push_back(&site);
  }
  return sites;
}

// The figures that only a query for a moment has.
void add_scoped_figures(Json& json, const HeapSite& site, const SiteScope& scope) {
  for (const Measure measure : {Measure::live, Measure::growth}) {
    if (!(measure == Measure::live ? scope.at : scope.from)) continue;
    const std::string key(info(measure).key);
    json["error"][key] = figure_json(Unit::bytes, std::ceil(ranked_margin(site, measure)));
    json[key] = std::llround(ranked_value(site, measure));
  }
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

void add_callers(Table& table, const ViewRequest& request, const Site& site, size_t caller_count) {
  const Stack stack = request.symbolizer.stack(*site.stacks, site.stack, caller_count + 1);
  for (size_t depth = 1; depth < stack.size() && stack[depth - 1]->function != "main"; depth++) {
    const char* link = depth == 1 && site.stack_count > 1 ? "e.g. from " : "from ";
    table.add_detail(link + frame_label(stack[depth]));
  }
}

Table site_table(const ViewRequest& request, const SiteRanking& ranking, Grouping grouping,
                 size_t caller_count) {
  std::vector<Measure> others{Measure::peak, Measure::end, Measure::allocated, Measure::calls};
  std::erase(others, ranking.measure);
  const bool is_growth = ranking.measure == Measure::growth;
  if (ranking.scope.at_seconds && ranking.measure != Measure::live)
    others.insert(others.begin(), Measure::live);
  std::vector<Column> columns{{"", Content::bar, 0, Shown::on_page},
                              {std::string(info(ranking.measure).title)},
                              {"Error", Content::number, 0, shown_if(!ranking.exact)},
                              {"Share", Content::number, 0, shown_if(!is_growth)}};
  for (const Measure other : others) {
    columns.push_back({std::string(info(other).title), Content::number, other == Measure::end ? 3 : 1});
  }
  const bool by_path = grouping == Grouping::file || grouping == Grouping::module;
  columns.push_back({"Site", by_path ? Content::label : Content::name});

  Table table(columns);
  const Unit unit = info(ranking.measure).unit;
  const std::vector<const Site*> sites = shown_sites(ranking);
  for (const Site* site : first_rows(sites, request.limit)) {
    const Number value = ranked_value(*site, ranking.measure);
    std::vector<Cell> row{
        bar_cell(ranking.share(*site), 1),
        {signed_text(unit, value), Style::bold},
        {"±" + percent_text(ranked_margin(*site, ranking.measure) / std::abs(value), 0), Style::dim},
        percent_text(ranking.share(*site))};
    for (const Measure other : others)
      row.emplace_back(figure_text(info(other).unit, ranked_value(*site, other)));
    row.emplace_back(site->key, Style::cyan);
    table.add_row(std::move(row));
    add_callers(table, request, *site, by_path ? 0 : caller_count);
  }
  if (const auto rest = ranking.unattributed(); rest > 0) {
    std::vector<Cell> row{"", figure_text(unit, rest), "", percent_text(*rest / *ranking.total)};
    row.resize(columns.size() - 1, "");
    row.emplace_back("(unattributed)", Style::dim);
    table.add_row(std::move(row));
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
    text = table.render(terminal) + left_out_text(shown_sites(ranking).size(), limit) + "\n";
  text += wrap(site_coverage_text(ranking), terminal.width.value_or(SIZE_MAX), "");
  if (query.measure == Measure::peak && !query.scope.thread) text += render_mappings(request);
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
  for (const Site& site : first_rows(ranking.sites, request.limit)) {
    Json json = site_json(request, site);
    add_scoped_figures(json, site, query.scope);
    writer.add_item(json);
  }
  write_mappings_json(request, writer);
  Json sum = site_figures_json(run, ranking.sum);
  add_scoped_figures(sum, ranking.sum, query.scope);
  const auto rest = ranking.unattributed();
  writer.add_members(
      {{"schema", kJsonSchema},
       {"ranked_by", info(query.measure).key},
       {"exact", ranking.exact},
       {"exact_total", figure_json(info(query.measure).unit, ranking.total)},
       {"sum", sum},
       {"unattributed", rest ? Json(std::llround(*rest)) : Json()},
       {"at_seconds", figure_json(Unit::seconds, ranking.scope.at_seconds)},
       {"from_seconds", figure_json(Unit::seconds, ranking.scope.from_seconds)},
       {"peak_process_id", ranking.peak_process != nullptr ? Json(ranking.peak_process->id) : Json()},
       {"notes", notes_json(notes_with_symbols(site_notes(run, ranking), request.symbolizer))}});
}

Json sites_schema() {
  Json site = site_schema();
  site["properties"]["live_bytes"] = schema_value("number", "With --at or --by growth: live at at_seconds");
  site["properties"]["growth_bytes"] =
      schema_value("number", "With --by growth: the change since from_seconds");
  return schema_object(
      {{"sites", schema_array(site, "Heaviest first")},
       {"mappings", mappings_schema()},
       {"schema", {{"const", kJsonSchema}}},
       {"ranked_by", schema_value("string", "The key of the figure that they are ranked by")},
       {"exact", schema_value("boolean", "Whether every allocation was sampled")},
       {"exact_total", schema_value("number?", "The counted figure that their sum estimates")},
       {"sum", site_figures_schema()},
       {"unattributed",
        schema_value("number?", "exact_total less the sum; negative if the estimates pass it")},
       {"at_seconds", schema_value("number?", "The moment used for --at or --to")},
       {"from_seconds", schema_value("number?", "The moment used for --from")},
       {"peak_process_id", schema_value("integer?", "Set if the peak is this process's own")},
       {"notes", schema_reference("notes")}});
}

}  // namespace libstat
