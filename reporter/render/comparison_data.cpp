// A comparison for programs: as CSV, and as JSON.
#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "reporter/render/comparison.h"
#include "reporter/render/json.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

std::optional<Number> change_percent(const std::optional<Number>& ratio) {
  return ratio ? std::optional((*ratio - 1) * 100) : std::nullopt;
}

// A spreadsheet would take the text for a formula if it began like one.
std::string csv_name(std::string_view name) {
  std::string text = printable(name);
  if (text.find_first_of("=+-@") == text.find_first_not_of(' ')) text.insert(text.begin(), '\'');
  if (text.find_first_of("\",;") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char byte : text) quoted.append(byte == '"' ? 2 : 1, byte);
  return quoted + '"';
}

std::string csv_number(const std::optional<Number>& value) {
  return value ? fmt::format("{}", static_cast<double>(*value)) : "";
}

std::string csv_percent(const std::optional<Number>& ratio) {
  const std::optional<Number> percent = change_percent(ratio);
  return percent ? fixed_text(*percent, 6) : "";
}

// A mean of counts need not be whole.
Json mean_json(const std::optional<Number>& value) {
  return figure_json(value && *value == std::floor(*value) ? Unit::count : Unit::ratio, value);
}

Json reading_json(const Reading& reading) {
  return {{"run_count", reading.run_count},
          {"value", mean_json(reading.mean)},
          {"partial", reading.mean && reading.why_partial},
          {"change_percent", mean_json(change_percent(reading.ratio))},
          {"from_zero", reading.from_zero},
          {"beyond_noise", or_null(reading.beyond_noise)}};
}

Json metric_table_json(const Comparison& comparison, const MetricTable& table) {
  Json programs = Json::array();
  for (size_t i = 0; i < table.rows.size(); i++) {
    Json sides = Json::array();
    for (const Reading& reading : table.rows[i]) sides.push_back(reading_json(reading));
    programs.push_back({{"name", comparison.programs[i]}, {"sides", std::move(sides)}});
  }
  Json overall = Json::array();
  for (const Overall& side : table.overall) {
    Json& entry = overall.emplace_back();
    for (const OverallRow& row : kOverallRows)
      entry[fmt::format("{}_percent", row.key)] = mean_json(change_percent(side.*row.ratio));
    entry["from_zero_count"] = side.from_zero_count;
    entry["to_zero_count"] = side.to_zero_count;
  }
  return {{"key", table.metric.key()},
          {"title", table.metric.title},
          {"programs", std::move(programs)},
          {"overall", std::move(overall)}};
}

}  // namespace

std::string render_comparison_csv(const Comparison& comparison) {
  std::string text =
      "figure,program,statistic,side,run_count,value,change_percent,from_zero,beyond_noise,partial\n";
  for (const MetricTable& table : comparison.tables) {
    for (size_t side = 0; side < comparison.sides.size(); side++) {
      const std::string side_name = csv_name(comparison.sides[side]);
      for (size_t i = 0; i < table.rows.size(); i++) {
        const Reading& reading = table.rows[i][side];
        text += fmt::format("{},{},mean,{},{},{},{},{},{},{}\n", table.metric.key(),
                            csv_name(comparison.programs[i]), side_name, reading.run_count,
                            csv_number(reading.mean), csv_percent(reading.ratio), reading.from_zero,
                            reading.beyond_noise ? fmt::format("{}", *reading.beyond_noise) : "",
                            reading.mean && reading.why_partial);
      }
      if (side == 0) continue;
      for (const OverallRow& row : kOverallRows) {
        text += fmt::format("{},,{},{},,,{},,,\n", table.metric.key(), row.key, side_name,
                            csv_percent(table.overall[side].*row.ratio));
      }
    }
  }
  return text;
}

std::string render_comparison_json(const Comparison& comparison) {
  Json tables = Json::array();
  for (const MetricTable& table : comparison.tables) tables.push_back(metric_table_json(comparison, table));
  Json sites = Json::array();
  for (const ChangedSites& changed : comparison.sites) {
    for (const SiteChange& site : changed.sites) {
      sites.push_back({{"side", changed.side},
                       {"key", info(changed.measure).key},
                       {"site", site.label},
                       {"before_bytes", figure_json(Unit::bytes, site.before)},
                       {"after_bytes", figure_json(Unit::bytes, site.after)},
                       {"error_bytes", figure_json(Unit::bytes, site.margin)}});
    }
  }
  return json_text({{"sides", comparison.sides},
                    {"tables", std::move(tables)},
                    {"sites", std::move(sites)},
                    {"notes", comparison.remarks}});
}

}  // namespace libstat
