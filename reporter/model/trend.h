// Tells memory that keeps growing from start-up data, a cache that has filled, a sawtooth and sampling noise.
#pragma once

#include "reporter/model/history.h"

namespace libstat {

// A shorter life cannot tell a leak from a program that is still starting.
inline constexpr double kShortestTrendSeconds = 2;

struct Trend {
  double bytes_per_second = 0;
  double variance = 0;         // of that rate
  size_t first = 0, last = 0;  // the moments between which it was measured
};

// The series has evenly spaced moments, and then the end, which may come sooner. Empty unless it keeps
// rising.
std::optional<Trend> find_trend(std::span<const Estimate> series, double spacing_seconds);

// For a process that has ended: the series up to where a last clean-up, such as a destructor, freed most of
// it.
std::span<const Estimate> without_teardown(std::span<const Estimate> series);

}  // namespace libstat
