// A figure that is estimated from samples, and how far it can be trusted.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "reporter/units.h"

namespace libstat {

// Half the width of the 95% confidence interval.
inline double margin_of(double variance) {
  constexpr double kStandardErrors = 1.96;
  return kStandardErrors * std::sqrt(variance);
}

struct Estimate {
  uint64_t value = 0;
  double variance = 0;              // 0 if each sample stands for itself alone
  std::optional<Number> ceiling{};  // an exact total that the truth cannot exceed

  [[nodiscard]] double margin() const {
    const double width = margin_of(variance);
    return ceiling ? std::min(width, static_cast<double>(std::max<Number>(value, *ceiling - value))) : width;
  }

  // About what one sample stands for, less itself.
  [[nodiscard]] double sample_weight() const {
    return value == 0 ? 0 : variance / static_cast<double>(value);
  }

  void add(const Estimate& part) {
    value += part.value;
    variance += part.variance;
  }
};

}  // namespace libstat
