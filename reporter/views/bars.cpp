#include "reporter/views/bars.h"

#include "reporter/text/chart.h"

namespace libstat {
namespace {

constexpr size_t kDefaultLineWidth = 80;
constexpr size_t kWidestPictureLine = 160;
constexpr size_t kNarrowestPicture = 4;

double clamped_share(const Observed& part, const Observed& whole) {
  return static_cast<double>(std::clamp<Number>(quotient(part, whole).value_or(0), 0, 1));
}

}  // namespace

size_t picture_width(const Terminal& terminal, size_t text_width, size_t count) {
  const size_t line = std::clamp(terminal.width.value_or(kDefaultLineWidth), text_width, kWidestPictureLine);
  return std::max((line - text_width) / count, kNarrowestPicture);
}

Cell bar_cell(const Observed& value, const Observed& full, size_t width, Style style) {
  const double share = clamped_share(value, full);
  return {bar(share, width), style, Extent{0, share}};
}

Cell lifetime_cell(const Run& run, double from_seconds, double to_seconds) {
  const double start = run.processes.front().start_seconds;
  const Observed& elapsed = run.figures[Figure::total_wall_seconds];
  return {"", Style::plain,
          Extent{clamped_share(from_seconds - start, elapsed), clamped_share(to_seconds - start, elapsed)}};
}

}  // namespace libstat
