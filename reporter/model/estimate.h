// A figure that is estimated from samples, and how far it can be trusted.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reporter/units.h"

namespace libstat {

struct Estimate {
  uint64_t value = 0;
  double variance = 0;              // 0 if each sample stands for itself alone
  uint64_t lowered_by = 0;          // to fit an exact total
  std::optional<Number> ceiling{};  // an exact total that the truth cannot exceed

  // What the samples alone say, which is unbiased.
  [[nodiscard]] uint64_t sampled() const { return value + lowered_by; }

  // Half the width of the 95% confidence interval.
  [[nodiscard]] double margin() const;

  void add(const Estimate& part);
  void lower_to(uint64_t limit);
};

// Lowers the parts of a total until they add up to no more than it. The least certain lose most. Those with
// no variance lose nothing, unless they alone pass the total by more than its error.
void fit_within(std::vector<Estimate*> parts, Number total, Number total_error = 0);

}  // namespace libstat
