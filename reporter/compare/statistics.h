// Telling a change from noise.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "reporter/model/figures.h"

namespace libstat {

// Repeated readings of one figure.
struct Readings {
  Readings() = default;
  explicit Readings(const std::vector<Number>& values);

  // Half the width of the mean's 95% confidence interval. It takes two readings.
  [[nodiscard]] std::optional<Number> margin() const;

  size_t count = 0;
  std::optional<Number> mean;
  Number squared_deviations = 0;  // their sum
};

// The t that Student's distribution stays within, either way, with this probability.
double student_t(double probability, size_t degrees_of_freedom);

// Welch's test at 99%, since a report makes many comparisons. It takes two readings on each side.
std::optional<bool> beyond_noise(const Readings& before, const Readings& after);

}  // namespace libstat
