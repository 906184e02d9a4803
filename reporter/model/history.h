// What sites held at earlier moments of their process.
#pragma once

#include <span>

#include "reporter/model/run.h"

namespace libstat {

// A process's moments are evenly spaced from its start, and its end comes after the last.
class Moments {
 public:
  // The process must have a history.
  explicit Moments(const Process& process);

  [[nodiscard]] size_t end_index() const { return end_index_; }
  [[nodiscard]] double spacing_seconds() const;
  // Since the run began.
  [[nodiscard]] double seconds(size_t index) const;
  [[nodiscard]] size_t nearest(double seconds) const;

  [[nodiscard]] Estimate live_bytes(const HeapSite& site, size_t index) const;

 private:
  const SiteHistories& histories_;
  double end_seconds_;
  uint64_t spacing_ticks_;
  size_t end_index_;
};

// Live bytes at consecutive moments.
using Series = std::vector<Estimate>;

// Adds the site's figure at each moment, the end included.
void add_to_series(Series& series, const Moments& moments, const HeapSite& site);

// The variance of the last figure less the first. Samples that are live at both add none.
double growth_variance(std::span<const Estimate> series);

}  // namespace libstat
