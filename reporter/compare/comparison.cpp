#include "reporter/compare/comparison.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

namespace libstat {
namespace {

// A log's clock is too coarse for a ratio of shorter times, so nofib-analyse gives none either.
constexpr Number kShortestLogSeconds = 0.2005L;

// The titles are nofib-analyse's, where it has the table.
constexpr Metric kMetrics[] = {
    {"Binary Sizes", std::nullopt, "Size"},
    {"Allocations", Figure::allocated_bytes, "Allocs"},
    {"Allocation Count", Figure::allocation_count},
    {"Peak Residency", Figure::max_live_bytes},
    {"Average Residency", Figure::average_live_bytes},
    {"Slop", Figure::max_slop_bytes},
    {"Run Time", Figure::total_cpu_seconds, "Runtime"},
    {"Elapsed Time", Figure::total_wall_seconds, "Elapsed"},
    {"Mutator Time", Figure::mutator_cpu_seconds},
    {"Mutator Elapsed Time", Figure::mutator_wall_seconds},
    {"GC Time", Figure::allocator_cpu_seconds},
    {"GC Elapsed Time", Figure::allocator_wall_seconds},
    {"GC(0) Count", Figure::small_call_count},
    {"GC(0) Time", Figure::small_cpu_seconds},
    {"GC(0) Elapsed Time", Figure::small_wall_seconds},
    {"GC(1) Count", Figure::large_call_count},
    {"GC(1) Time", Figure::large_cpu_seconds},
    {"GC(1) Elapsed Time", Figure::large_wall_seconds},
    {"GC Work", Figure::copied_bytes},
    {"GC work balance", Figure::work_balance},
    {"Total Memory in use", Figure::max_rss_bytes, "TotalMem"},
    {"Lock Wait", Figure::lock_wait_seconds},
    {"Spins", Figure::spin_count},
    {"Yields", Figure::yield_count},
};

void relate(Reading& reading, const Reading& base, Unit unit) {
  if (!reading.mean || !base.mean || reading.why_partial || base.why_partial) return;
  if (base.from_log && unit == Unit::seconds && *base.mean < kShortestLogSeconds) return;
  reading.beyond_noise = beyond_noise(base, reading);
  reading.from_zero = *base.mean == 0 && *reading.mean != 0;
  if (!reading.from_zero) reading.ratio = *base.mean == 0 ? 1 : *reading.mean / *base.mean;
}

Overall overall_change(const MetricTable& table, size_t side) {
  Overall overall;
  std::vector<Number> logarithms;
  for (const std::vector<Reading>& row : table.rows) {
    overall.from_zero_count += row[side].from_zero ? 1 : 0;
    const std::optional<Number> ratio = row[side].ratio;
    if (!ratio) continue;
    overall.min = std::min(overall.min.value_or(*ratio), *ratio);
    overall.max = std::max(overall.max.value_or(*ratio), *ratio);
    if (*ratio > 0) {
      logarithms.push_back(std::log(*ratio));
    } else {
      overall.to_zero_count++;
    }
  }
  if (overall.from_zero_count > 0) overall.max.reset();
  const Readings spread(logarithms);
  if (!spread.mean) return overall;
  const Number deviation = std::sqrt(spread.squared_deviations / spread.count);
  overall.geometric_mean = std::exp(*spread.mean);
  overall.minus_one_sd = std::exp(*spread.mean - deviation);
  overall.plus_one_sd = std::exp(*spread.mean + deviation);
  return overall;
}

std::optional<MetricTable> tabulate(const Suites& suites, const Metric& metric,
                                    std::vector<std::string>& remarks) {
  MetricTable table{metric, {}, {}};
  bool has_figure = false;
  for (const Program& program : suites.programs) {
    std::vector<Reading>& row = table.rows.emplace_back();
    for (const Repeats& repeats : program.sides) {
      Reading& reading = row.emplace_back(repeats, metric.figure);
      has_figure |= reading.mean.has_value();
      if (reading.why_partial) remarks.push_back(program.name + " in " + *reading.why_partial);
      if (row.size() > 1) relate(reading, row[0], metric.unit());
    }
  }
  if (!has_figure) return std::nullopt;
  for (size_t side = 0; side < suites.sides.size(); side++)
    table.overall.push_back(overall_change(table, side));
  return table;
}

// File names, if those are enough to tell the sides apart.
std::vector<std::string> side_titles(const std::vector<Side>& sides) {
  std::vector<std::string> paths;
  std::vector<std::string> names;
  for (const Side& side : sides) {
    paths.push_back(side.path);
    const std::filesystem::path path = side.path;
    names.push_back((path.has_filename() ? path : path.parent_path()).filename());
  }
  return std::set(names.begin(), names.end()).size() == std::set(paths.begin(), paths.end()).size() ? names
                                                                                                    : paths;
}

}  // namespace

Reading::Reading(const Repeats& repeats, std::optional<Figure> figure) : run_count(repeats.size()) {
  std::vector<Number> values;
  const Measurement* lacking = nullptr;
  for (const Measurement* run : repeats) {
    from_log |= run->origin == Origin::log;
    if (const auto why = figure ? run->why_partial(*figure) : std::nullopt)
      why_partial = run->path + ": " + *why;
    const std::optional<Number>& value = figure ? run->figures[*figure] : run->binary_bytes;
    if (value) {
      values.push_back(*value);
      highest = std::max(highest.value_or(*value), *value);
    } else {
      lacking = run;
    }
  }
  static_cast<Readings&>(*this) = Readings(values);
  if (mean && lacking != nullptr && !why_partial)
    why_partial = lacking->path + ": it lacks a figure that other repeats have";
}

std::vector<std::string> distinct_remarks(const std::vector<std::string>& remarks) {
  std::set<std::string_view> said;
  std::vector<std::string> distinct;
  std::copy_if(remarks.begin(), remarks.end(), std::back_inserter(distinct),
               [&said](const std::string& remark) { return said.insert(remark).second; });
  return distinct;
}

Comparison compare_suites(const Suites& suites, const SymbolOptions& symbols) {
  Comparison comparison{side_titles(suites.sides), {}, {}, {}, suites.remarks};
  for (const Side& side : suites.sides) {
    for (const std::string& problem : side.unreadable) comparison.remarks.push_back("left out " + problem);
  }
  for (const Program& program : suites.programs) comparison.programs.push_back(program.name);
  for (const Metric& metric : kMetrics) {
    if (auto table = tabulate(suites, metric, comparison.remarks))
      comparison.tables.push_back(std::move(*table));
  }
  for (size_t side = 1; suites.programs.size() == 1 && side < suites.sides.size(); side++) {
    for (const Figure figure : {Figure::max_live_bytes, Figure::allocated_bytes}) {
      const auto changed =
          changed_sites(suites.programs[0], side, figure, symbols, false, comparison.remarks);
      if (changed && !changed->sites.empty()) comparison.sites.push_back(*changed);
    }
  }
  comparison.remarks = distinct_remarks(comparison.remarks);
  return comparison;
}

}  // namespace libstat
