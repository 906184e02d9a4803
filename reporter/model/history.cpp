#include "reporter/model/history.h"

#include "reporter/model/arithmetic.h"

namespace libstat {
namespace {

constexpr double kTickSeconds = format::kTickNs / 1e9;
// Fewer steps than this say too little of how fast samples come and go.
constexpr size_t kEnoughSteps = 8;

}  // namespace

Moments::Moments(const Process& process)
    : histories_(process.stacks.histories.value()),
      end_seconds_(std::max(process.last_seen_seconds, histories_.start_seconds)) {
  const uint64_t last_tick =
      std::max(histories_.latest_tick,
               static_cast<uint64_t>((end_seconds_ - histories_.start_seconds) / kTickSeconds));
  spacing_ticks_ = format::moment_spacing(last_tick);
  end_index_ = last_tick / spacing_ticks_ + 1;
  end_seconds_ = std::max(end_seconds_, seconds(end_index_ - 1));
}

double Moments::spacing_seconds() const {
  return static_cast<double>(spacing_ticks_) * kTickSeconds;
}

double Moments::seconds(size_t index) const {
  return index >= end_index_ ? end_seconds_
                             : histories_.start_seconds + static_cast<double>(index) * spacing_seconds();
}

size_t Moments::nearest(double seconds) const {
  const size_t index =
      std::min(nearest_count((seconds - histories_.start_seconds) / spacing_seconds()), end_index_ - 1);
  return end_seconds_ - seconds <= std::abs(this->seconds(index) - seconds) ? end_index_ : index;
}

Estimate Moments::live_bytes(const HeapSite& site, size_t index) const {
  const uint64_t tick = index * spacing_ticks_;
  if (index >= end_index_ || tick > site.changed_tick) return site.last_live_bytes;
  if (!site.history || index == 0) return {};
  const format::Estimate stored = histories_.records[*site.history].at(tick);
  // Rounding leaves a little variance on nothing, and a damaged word may hold any.
  constexpr double kMostVariance = 1e40;
  return {stored.value, stored.value != 0 && stored.variance < kMostVariance ? stored.variance : 0};
}

void add_to_series(Series& series, const Moments& moments, const HeapSite& site) {
  series.resize(moments.end_index() + 1);
  for (size_t index = 0; index < series.size(); index++) series[index].add(moments.live_bytes(site, index));
}

// It is least if no sample died, and most if all did. In between, each birth and death shows in the steps.
double growth_variance(std::span<const Estimate> series) {
  const size_t step_count = series.size() - 1;
  if (step_count == 0) return 0;
  const double most = series.front().variance + series.back().variance;
  if (step_count < kEnoughSteps) return most;
  const auto step = [&](size_t from, size_t to) {
    return static_cast<double>(series[to].value) - static_cast<double>(series[from].value);
  };
  const double mean_step = step(0, step_count) / static_cast<double>(step_count);
  double scatter = 0;
  for (size_t i = 0; i < step_count; i++) scatter += std::pow(step(i, i + 1) - mean_step, 2);
  return std::clamp(scatter, std::abs(series.back().variance - series.front().variance), most);
}

}  // namespace libstat
