#include "reporter/render/benchmark.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "reporter/render/json.h"
#include "reporter/render/remarks.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"
#include "reporter/text/table.h"

namespace libstat {
namespace {

struct BenchmarkColumn {
  const char* title;
  const char* key;
  Unit unit;
  std::vector<Number> Contender::*values;
  bool shows_margin;
};

constexpr BenchmarkColumn kBenchmarkColumns[] = {
    {"Time", "wall_seconds", Unit::seconds, &Contender::wall_seconds, true},
    {"CPU", "cpu_seconds", Unit::seconds, &Contender::cpu_seconds, false},
    {"Peak RSS", "max_rss_bytes", Unit::bytes, &Contender::max_rss_bytes, true},
    {"Slop", "max_slop_bytes", Unit::bytes, &Contender::max_slop_bytes, false},
    {"Retained", "retained_bytes", Unit::bytes, &Contender::retained_bytes, false},
};

std::string benchmark_cell(const BenchmarkColumn& column, const Contender& contender) {
  const Readings readings(contender.*column.values);
  const std::string mean = figure_text(column.unit, readings.mean);
  const std::optional<Number> margin = readings.margin();
  return column.shows_margin && margin ? mean + " ± " + figure_text(column.unit, margin) : mean;
}

}  // namespace

std::string render_benchmark(const Benchmark& benchmark, const Terminal& terminal) {
  std::vector<Column> columns{{"Allocator", Content::text}};
  for (const BenchmarkColumn& column : kBenchmarkColumns) columns.push_back({column.title});
  Table table(columns);
  for (const Contender& contender : benchmark.contenders) {
    std::vector<Cell> row{contender.allocator};
    for (const BenchmarkColumn& column : kBenchmarkColumns)
      row.emplace_back(benchmark_cell(column, contender));
    table.add_row(row);
  }
  std::string text = fmt::format(
      "{}   (mean of {}, with its 95% confidence interval)\n\n{}", command_text(benchmark.command),
      counted(benchmark.contenders[0].wall_seconds.size(), "run"), table.render(terminal));
  const std::string verdict = benchmark_verdict(benchmark.contenders);
  if (!verdict.empty() || !benchmark.remarks.empty()) text += "\n";
  if (!verdict.empty()) text += remark_text("Verdict", verdict, terminal);
  for (const std::string& remark : benchmark.remarks) text += remark_text("Note", remark, terminal);
  return text;
}

std::string render_benchmark_json(const Benchmark& benchmark) {
  Json allocators = Json::array();
  for (const Contender& contender : benchmark.contenders) {
    Json entry = {{"name", contender.allocator}};
    for (const BenchmarkColumn& column : kBenchmarkColumns) {
      const Readings readings(contender.*column.values);
      Json values = Json::array();
      for (const Number value : contender.*column.values) values.push_back(figure_json(column.unit, value));
      entry[column.key] = {{"mean", figure_json(column.unit, readings.mean)},
                           {"margin", figure_json(column.unit, readings.margin())},
                           {"values", values}};
    }
    allocators.push_back(entry);
  }
  const std::string verdict = benchmark_verdict(benchmark.contenders);
  return json_text({{"command", benchmark.command},
                    {"allocators", allocators},
                    {"verdict", verdict.empty() ? Json() : Json(verdict)},
                    {"notes", benchmark.remarks}});
}

}  // namespace libstat
