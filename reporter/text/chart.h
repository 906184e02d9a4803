// Pictures made of block characters.
#pragma once

#include <string>
#include <vector>

#include "reporter/text/terminal.h"

namespace libstat {

// `share` of `width` columns. Anything above 0 shows.
std::string bar(double share, size_t width);

// Bytes against time, one value to a column. `front` is drawn solid, over a shaded `back`.
struct Chart {
  std::vector<double> front, back;
  std::string left_label, right_label;
};

// What the chart adds to the left of its columns.
inline constexpr size_t kChartMargin = 12;

std::string render_chart(const Chart& chart, const Terminal& terminal);

}  // namespace libstat
