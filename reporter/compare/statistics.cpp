#include "reporter/compare/statistics.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace libstat {
namespace {

constexpr double kRightAngle = std::numbers::pi / 2;

// P(|T| < sqrt(degrees) tan(angle)). In that angle the density is a power of the cosine, whose integral
// follows from the one two powers below.
double student_probability(double angle, size_t degrees) {
  const bool odd = degrees % 2 != 0;
  const double sine = std::sin(angle);
  const double cosine = std::cos(angle);
  double probability = odd ? angle / kRightAngle : 0;
  double term = odd ? sine * cosine / kRightAngle : sine;
  for (size_t reached = odd ? 3 : 2; reached <= degrees; reached += 2) {
    probability += term;
    term *= cosine * cosine * static_cast<double>(reached - 1) / static_cast<double>(reached);
  }
  return probability;
}

Number variance_of_mean(const Readings& readings) {
  return readings.squared_deviations / (readings.count - 1) / readings.count;
}

}  // namespace

Readings::Readings(const std::vector<Number>& values) {
  // Welford's method, which leaves equal readings with no spread at all.
  for (const Number value : values) {
    const Number before = mean.value_or(value);
    mean = before + (value - before) / ++count;
    squared_deviations += (value - before) * (value - *mean);
  }
}

std::optional<Number> Readings::margin() const {
  if (count < 2) return std::nullopt;
  return student_t(0.95, count - 1) * std::sqrt(variance_of_mean(*this));
}

double student_t(double probability, size_t degrees_of_freedom) {
  double angle = kRightAngle / 2;
  for (int halvings = 2; halvings < 40; halvings++) {
    const double step = std::ldexp(kRightAngle, -halvings);
    angle += student_probability(angle, degrees_of_freedom) < probability ? step : -step;
  }
  return std::sqrt(static_cast<double>(degrees_of_freedom)) * std::tan(angle);
}

std::optional<bool> beyond_noise(const Readings& before, const Readings& after) {
  if (before.count < 2 || after.count < 2) return std::nullopt;
  const Number first = variance_of_mean(before);
  const Number second = variance_of_mean(after);
  const Number difference = std::abs(after.mean.value_or(0) - before.mean.value_or(0));
  if (first + second == 0) return difference > 0;
  const Number share = first / (first + second);
  const Number welch =
      1 / (share * share / (before.count - 1) + (1 - share) * (1 - share) / (after.count - 1));
  const size_t degrees = std::max<size_t>(1, static_cast<size_t>(welch + 1e-9L));
  const auto angle = static_cast<double>(std::atan(difference / std::sqrt((first + second) * degrees)));
  return student_probability(angle, degrees) > 0.99;
}

}  // namespace libstat
