#include "reporter/views/unreachable.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "reporter/render/remarks.h"
#include "reporter/render/schema.h"
#include "reporter/symbols/unreachable.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"
#include "reporter/views/sites.h"

namespace libstat {
namespace {

std::string unreachable_heading(const UnreachableRanking& ranking) {
  std::string text = ranking.block_count == 0
                         ? "Unreachable: nothing"
                         : fmt::format("Unreachable: {} in {}", bytes_text(ranking.bytes),
                                       counted(ranking.block_count, "block"));
  if (ranking.process_count > 1) text += ", in " + counted(ranking.process_count, "process", "processes");
  if (!ranking.pause_seconds) return text + ", at exit.";
  return fmt::format("{}, at {}. The scan paused the program for {}.", text, duration_text(ranking.seconds),
                     duration_text(ranking.pause_seconds));
}

Table unreachable_table(const ViewRequest& request, const UnreachableRanking& ranking) {
  Table table({{"Lost"},
               {"Error", Content::number, 0, shown_if(!ranking.exact)},
               {"Blocks"},
               {"Site", Content::name}});
  for (const Site& site : first_rows(ranking.sites, request.limit)) {
    const Estimate& bytes = site.live_at_end_bytes;
    table.add_row({{bytes_text(bytes.value), Style::bold},
                   {"±" + bytes_text(bytes.margin()), Style::dim},
                   with_commas(site.live_at_end_count.value),
                   {site.key, Style::cyan}});
    add_callers(table, request, site, kDefaultCallerCount);
  }
  return table;
}

}  // namespace

std::string unreachable_text(const ViewRequest& request) {
  const auto paragraph = [&](const std::string& text) {
    return wrap(text, request.terminal.width.value_or(SIZE_MAX), "");
  };
  const auto ranking = rank_unreachable(request.run, request.symbolizer, Grouping::line);
  if (!ranking)
    return paragraph(
        "Unreachable: not scanned. Add --scan while the program runs, or record it with `statreport run "
        "--leaks`.");
  std::string text = paragraph(unreachable_heading(*ranking));
  if (const Table table = unreachable_table(request, *ranking); !table.empty())
    text += "\n" + table.render(request.terminal) + left_out_text(ranking->sites.size(), request.limit);
  if (ranking->exact) return text;
  return text + "\n" +
         paragraph(
             "The total counts every block. Only sampled blocks have a site; record with LIBSTAT_STACKS=all "
             "to name "
             "them all.");
}

Json unreachable_json(const ViewRequest& request) {
  const auto ranking = rank_unreachable(request.run, request.symbolizer, Grouping::stack);
  if (!ranking) return {};
  Json sites = Json::array();
  for (const Site& site : first_rows(ranking->sites, request.limit)) {
    sites.push_back(
        {{"name", site.key},
         {"bytes", site.live_at_end_bytes.value},
         {"block_count", site.live_at_end_count.value},
         {"sample_count", site.sample_count},
         {"error", {{"bytes", figure_json(Unit::bytes, std::ceil(site.live_at_end_bytes.margin()))}}},
         {"stack_count", site.stack_count},
         {"wrappers", stack_json(request.symbolizer.wrappers(*site.stacks, site.stack))},
         {"stack", stack_json(request.symbolizer.stack(*site.stacks, site.stack))}});
  }
  return {{"bytes", ranking->bytes},        {"block_count", ranking->block_count},
          {"at_seconds", ranking->seconds}, {"pause_seconds", or_null(ranking->pause_seconds)},
          {"exact", ranking->exact},        {"sites", std::move(sites)}};
}

Json unreachable_schema() {
  const Json site = schema_object(
      {{"name", schema_value("string", "Names the site")},
       {"bytes", schema_value("integer", "Its unreachable bytes")},
       {"block_count", schema_value("integer", "Its unreachable blocks")},
       {"sample_count", schema_value("integer", "The samples behind the figures")},
       {"error", schema_object({{"bytes", schema_value("integer", "Half the width of the 95% interval")}})},
       {"stack_count", schema_value("integer", "The stacks in the group; the heaviest is given")},
       {"wrappers", schema_reference("stack")},
       {"stack", schema_reference("stack")}});
  return schema_object(
      {{"bytes", schema_value("integer", "Requested bytes of the blocks that nothing points to")},
       {"block_count", schema_value("integer", "Those blocks")},
       {"at_seconds", schema_value("number", "When the latest scan was made")},
       {"pause_seconds", schema_value("number?", "The longest pause; null for scans at exit")},
       {"exact", schema_value("boolean", "Whether every one of the blocks has a site")},
       {"sites", schema_array(site, "Heaviest first")}},
      schema_value("object?", "Null if no scan was made"));
}

}  // namespace libstat
