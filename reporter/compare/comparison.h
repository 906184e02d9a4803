// Each figure of each program, against the first side.
#pragma once

#include "reporter/compare/changed_sites.h"
#include "reporter/compare/statistics.h"

namespace libstat {

struct Metric {
  std::string_view title;
  std::optional<Figure> figure;  // empty for the binary's size
  std::string_view overview_title = {};

  [[nodiscard]] std::string_view key() const { return figure ? info(*figure).key : "binary_bytes"; }
  [[nodiscard]] Unit unit() const { return figure ? info(*figure).unit : Unit::bytes; }
};

// One figure of one program on one side.
struct Reading : Readings {
  Reading(const Repeats& repeats, std::optional<Figure> figure);

  size_t run_count = 0;
  bool from_log = false;
  std::optional<Number> highest;
  std::optional<std::string> why_partial;
  // Against the first side.
  std::optional<Number> ratio;
  bool from_zero = false;
  std::optional<bool> beyond_noise;
};

// The ratios of one side, over all programs.
struct Overall {
  std::optional<Number> min, max, geometric_mean, minus_one_sd, plus_one_sd;
  // No mean of logarithms can hold these.
  size_t from_zero_count = 0;
  size_t to_zero_count = 0;
};

struct MetricTable {
  Metric metric;
  std::vector<std::vector<Reading>> rows;  // by program, then side
  std::vector<Overall> overall;            // by side; the first has nothing
};

struct Comparison {
  std::vector<std::string> sides;
  std::vector<std::string> programs;
  std::vector<MetricTable> tables;  // those that any side has a figure for
  std::vector<ChangedSites> sites;
  std::vector<std::string> remarks;
};

Comparison compare_suites(const Suites& suites, const SymbolOptions& symbols);

// Drops those that were said before.
std::vector<std::string> distinct_remarks(const std::vector<std::string>& remarks);

}  // namespace libstat
