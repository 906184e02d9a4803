#pragma once

#include <string>

#include "reporter/compare/comparison.h"
#include "reporter/text/terminal.h"

namespace libstat {

std::string render_comparison_text(const Comparison& comparison, const Terminal& terminal);
std::string render_comparison_markdown(const Comparison& comparison);
std::string render_comparison_csv(const Comparison& comparison);
std::string render_comparison_json(const Comparison& comparison);

// "+5.0%". Only no change at all is "0.0%", and only a fall to zero is "-100.0%".
std::string change_text(Number ratio);

std::string render_changed_sites(const ChangedSites& changed, const Terminal& terminal);

// The rows that close a table, in order.
struct OverallRow {
  std::string_view title;
  std::string_view key;
  std::optional<Number> Overall::*ratio;
};

inline constexpr OverallRow kOverallRows[] = {
    {"Min", "min", &Overall::min},
    {"Max", "max", &Overall::max},
    {"-1 s.d.", "minus_one_sd", &Overall::minus_one_sd},
    {"+1 s.d.", "plus_one_sd", &Overall::plus_one_sd},
    {"Geometric Mean", "geometric_mean", &Overall::geometric_mean},
};

}  // namespace libstat
