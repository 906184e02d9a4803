#include "reporter/model/trend.h"

#include <array>

namespace libstat {
namespace {

using Span = std::span<const Estimate>;

// Less than this is the small change of any program.
constexpr double kLeastGrowthBytes = 16 << 10;
// Standard errors, beyond which a difference is not noise.
constexpr double kSignificance = 3;
// A window is cut into this many parts, and each must be higher than the one before it.
constexpr size_t kPartCount = 4;
// By at least this share of their mean rise.
constexpr double kLeastRiseShare = 0.25;
// Growth has stopped if it has paused for longer than this many times its longest earlier pause.
constexpr size_t kPauseFactor = 2;
// A container that doubles must have done so this often.
constexpr size_t kLeastDoublings = 4;
constexpr double kLeastDoublingRatio = 1.25;
// A clean-up before the end takes at most one part in this many of a life.
constexpr size_t kTeardownParts = 16;
// Rates that differ by less than this share, besides their errors, are one rate.
constexpr double kRateTolerance = 0.1;

double bytes_of(const Estimate& estimate) {
  return static_cast<double>(estimate.value);
}

bool holds_less(const Estimate& a, const Estimate& b) {
  return a.value < b.value;
}

// The moments at which the series passes all that came before.
std::vector<size_t> new_highs(Span series) {
  std::vector<size_t> highs{0};
  for (size_t i = 1; i < series.size(); i++) {
    if (series[i].value > series[highs.back()].value) highs.push_back(i);
  }
  return highs;
}

bool has_stopped(Span series) {
  const std::vector<size_t> highs = new_highs(series);
  size_t longest_pause = 1;
  for (size_t i = 1; i < highs.size(); i++) longest_pause = std::max(longest_pause, highs[i] - highs[i - 1]);
  return series.size() - 1 - highs.back() > kPauseFactor * longest_pause + 1;
}

bool rises_evenly(const std::array<double, kPartCount>& levels) {
  const double mean_rise = (levels.back() - levels.front()) / (kPartCount - 1);
  for (size_t i = 1; i < kPartCount; i++) {
    if (levels[i] - levels[i - 1] <= std::max(0.0, kLeastRiseShare * mean_rise)) return false;
  }
  return true;
}

struct Line {
  double slope;   // in bytes a moment
  double spread;  // the sum of the moments' squared distances from their middle
  double residual_variance;
};

// By least squares, which the teeth of a rising sawtooth hardly disturb.
Line fit_line(Span window) {
  const auto count = static_cast<double>(window.size());
  double mean = 0;
  for (const Estimate& estimate : window) mean += bytes_of(estimate) / count;
  double product = 0;
  double spread = 0;
  double scatter = 0;
  for (size_t i = 0; i < window.size(); i++) {
    const double offset = static_cast<double>(i) - (count - 1) / 2;
    product += offset * (bytes_of(window[i]) - mean);
    spread += offset * offset;
    scatter += std::pow(bytes_of(window[i]) - mean, 2);
  }
  return {product / spread, spread, std::max(0.0, scatter - product * product / spread) / (count - 2)};
}

// Once a cache has filled, its samples still come and go, and make new highs by chance.
bool has_levelled_off(Span series, double bytes_per_moment) {
  const Line tail = fit_line(series.last(series.size() / kPartCount + 1));
  // Only noise that sampling explains counts, so that an exact sawtooth has none.
  const double error = std::sqrt(std::min(tail.residual_variance, series.back().variance) / tail.spread);
  return tail.slope < std::max(kSignificance * error, kLeastRiseShare * bytes_per_moment);
}

// Whether what survives rises all through the window, which is the end of the series.
bool keeps_rising(Span series, Span window) {
  std::array<double, kPartCount> floors{};
  std::array<double, kPartCount> ceilings{};
  const auto start_of = [&](size_t part) { return part * window.size() / kPartCount; };
  for (size_t part = 0; part < kPartCount; part++) {
    const Span moments = window.subspan(start_of(part), start_of(part + 1) - start_of(part));
    const auto [low, high] = std::minmax_element(moments.begin(), moments.end(), holds_less);
    floors[part] = bytes_of(*low);
    ceilings[part] = bytes_of(*high);
  }
  if (!rises_evenly(floors) || !rises_evenly(ceilings) || has_stopped(window) ||
      has_levelled_off(series, fit_line(window).slope))
    return false;
  // The rising edge of a sawtooth goes no higher than the teeth before it.
  const Span earlier = series.first(series.size() - window.size() + start_of(1));
  const double earlier_high = bytes_of(*std::max_element(earlier.begin(), earlier.end(), holds_less));
  // The first part is left out, since it may hold the end of a cache's filling.
  const double noise = std::sqrt(growth_variance(window.subspan(start_of(1))));
  return floors.back() > earlier_high && ceilings.back() - ceilings[1] > kSignificance * noise &&
         floors.back() - floors.front() >= kLeastGrowthBytes;
}

Trend measure_trend(Span window, size_t first, double spacing_seconds) {
  // For a sum of independent steps, a fitted slope has 6/5 of the variance that its two ends give.
  constexpr double kSlopeVarianceRatio = 1.2;
  const double seconds = static_cast<double>(window.size() - 1) * spacing_seconds;
  return {fit_line(window).slope / spacing_seconds,
          kSlopeVarianceRatio * growth_variance(window) / (seconds * seconds), first};
}

// An array that grows by doubling rises ever more rarely, so that a window may hold one step or none.
std::optional<Trend> find_doubling(Span series, double spacing_seconds) {
  const std::vector<size_t> highs = new_highs(series);
  const size_t last = highs.back();
  if (highs.size() <= kLeastDoublings || 2 * last + 2 < series.size() || has_stopped(series) ||
      series.back().value < series[last].value || bytes_of(series.back()) < kLeastGrowthBytes ||
      std::sqrt(series.back().variance) * kSignificance > bytes_of(series.back()))
    return std::nullopt;
  for (size_t i = highs.size() - kLeastDoublings + 1; i < highs.size(); i++) {
    const Estimate& before = series[highs[i - 1]];
    if (series[highs[i] - 1].value != before.value ||
        bytes_of(series[highs[i]]) < kLeastDoublingRatio * bytes_of(before) ||
        highs[i] - highs[i - 1] < highs[i - 1] - highs[i - 2])
      return std::nullopt;
  }
  // It was full when it last grew.
  const double seconds = static_cast<double>(last) * spacing_seconds;
  return Trend{bytes_of(series[last - 1]) / seconds, series[last - 1].variance / (seconds * seconds), 0};
}

}  // namespace

std::optional<Trend> find_trend(Span series, double spacing_seconds) {
  if (series.size() < format::kMaxMoments / 2 - format::kMaxMoments / kTeardownParts) return std::nullopt;
  // The last quarter finds a leak that began late. A longer window gives a firmer rate, if it agrees.
  std::optional<Trend> trend;
  for (const size_t first : {series.size() * 3 / 4 - 1, series.size() / 2, series.size() / 4, size_t{1}}) {
    const Span window = series.subspan(first);
    const Trend fitted = measure_trend(window.first(window.size() - 1), first, spacing_seconds);
    if (trend && std::abs(fitted.bytes_per_second - trend->bytes_per_second) >
                     kSignificance * std::sqrt(trend->variance) + kRateTolerance * trend->bytes_per_second)
      break;
    if (fitted.bytes_per_second > 0 && (trend || keeps_rising(series, window))) trend = fitted;
  }
  if (!trend) trend = find_doubling(series, spacing_seconds);
  if (trend) trend->last = series.size() - 1;
  return trend;
}

Span without_teardown(Span series) {
  const Span ending = series.last(std::min(series.size(), series.size() / kTeardownParts + 2));
  // The latest of equals.
  const auto highest = std::max_element(ending.rbegin(), ending.rend(), holds_less);
  if (series.back().value >= highest->value / 2) return series;
  return series.first(series.size() - static_cast<size_t>(highest - ending.rbegin()));
}

}  // namespace libstat
