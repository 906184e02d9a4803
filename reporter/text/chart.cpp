#include "reporter/text/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "reporter/text/numbers.h"

namespace libstat {
namespace {

constexpr size_t kChartRows = 12;
constexpr size_t kRowsPerLabel = 4;
constexpr size_t kEighths = 8;

// In eighths of a character.
size_t drawn_length(double share, size_t characters) {
  if (!(share > 0)) return 0;
  return std::max<size_t>(
      static_cast<size_t>(std::lround(std::min(share, 1.0) * static_cast<double>(characters * kEighths))), 1);
}

std::string repeated(std::string_view text, size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

std::string chart_row(const Chart& chart, size_t row, double top, const Terminal& terminal) {
  constexpr const char* kRising[] = {"", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const auto filled = [&](double value) {
    return std::clamp(drawn_length(value / top, kChartRows), row * kEighths, (row + 1) * kEighths) -
           row * kEighths;
  };
  std::string text;
  for (size_t column = 0; column < chart.front.size(); column++) {
    if (const size_t front = filled(chart.front[column]); front > 0) {
      text += terminal.paint(Style::cyan, kRising[front]);
    } else {
      text +=
          filled(chart.back[column]) >= (row == 0 ? 1 : kEighths / 2) ? terminal.paint(Style::dim, "░") : " ";
    }
  }
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

}  // namespace

std::string bar(double share, size_t width) {
  constexpr const char* kWidening[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const size_t length = drawn_length(share, width);
  return repeated("█", length / kEighths) + kWidening[length % kEighths];
}

std::string render_chart(const Chart& chart, const Terminal& terminal) {
  const size_t width = chart.front.size();
  double top = 1;
  for (size_t column = 0; column < width; column++)
    top = std::max({top, chart.front[column], chart.back[column]});
  std::string text;
  for (size_t row = kChartRows; row-- > 0;) {
    const bool labelled = (row + 1) % kRowsPerLabel == 0;
    text += fmt::format("{:>{}} {}{}\n",
                        labelled ? bytes_text(top * static_cast<double>(row + 1) / kChartRows) : "",
                        kChartMargin - 2, labelled ? "┤" : "│", chart_row(chart, row, top, terminal));
  }
  text += fmt::format("{:>{}} └{}\n", 0, kChartMargin - 2, repeated("─", width));
  return text + fmt::format("{:{}}{}{:>{}}\n", "", kChartMargin, chart.left_label, chart.right_label,
                            width - std::min(width, chart.left_label.size()));
}

}  // namespace libstat
