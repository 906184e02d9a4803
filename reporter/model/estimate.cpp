#include "reporter/model/estimate.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "reporter/model/arithmetic.h"

namespace libstat {
namespace {

// Shared by variance, as least squares has it: one heavy sample must not drag down a well-sampled site.
void take_by_variance(std::span<Estimate*> parts, Number surplus) {
  // Those that run out go first, and leave their share to the rest.
  const auto depth = [](const Estimate* part) { return static_cast<double>(part->value) / part->variance; };
  std::stable_sort(parts.begin(), parts.end(), [&](auto* a, auto* b) { return depth(a) < depth(b); });
  std::vector<Number> variance_from(parts.size() + 1);
  for (size_t i = parts.size(); i-- > 0;) variance_from[i] = variance_from[i + 1] + parts[i]->variance;
  for (size_t i = 0; i < parts.size(); i++) {
    const Number share = std::ceil(surplus * (parts[i]->variance / variance_from[i]));
    const uint64_t taken = std::min(parts[i]->value, nearest_count(share));
    parts[i]->lower_to(parts[i]->value - taken);
    surplus -= taken;
  }
}

// Each part is rounded against what is left, so that many small ones do not all round down.
void scale_down(std::span<Estimate*> parts, Number sum, Number total) {
  for (Estimate* part : parts) {
    const Number share = quotient(part->value, sum).value_or(0);
    sum -= part->value;
    part->lower_to(nearest_count(total * share));
    total -= part->value;
  }
}

}  // namespace

// Lowering is one-sided, so over many processes it does not average out. It widens the interval in full.
double Estimate::margin() const {
  const Number width = 1.96 * std::sqrt(variance) + static_cast<double>(lowered_by);
  return static_cast<double>(ceiling ? std::min(width, std::max<Number>(value, *ceiling - value)) : width);
}

void Estimate::add(const Estimate& part) {
  value += part.value;
  variance += part.variance;
  lowered_by += part.lowered_by;
}

void Estimate::lower_to(uint64_t limit) {
  if (value <= limit) return;
  lowered_by += value - limit;
  value = limit;
}

void fit_within(std::vector<Estimate*> parts, Number total, Number total_error) {
  Number sum = 0;
  Number certain = 0;
  for (const Estimate* part : parts) {
    sum += part->value;
    if (part->variance == 0) certain += part->value;
  }
  if (sum <= total) return;
  const auto uncertain = std::stable_partition(parts.begin(), parts.end(),
                                               [](const Estimate* part) { return part->variance == 0; });
  take_by_variance({uncertain, parts.end()}, sum - total);
  if (certain > total + total_error) scale_down({parts.begin(), uncertain}, certain, total);
}

}  // namespace libstat
