// Sets the sampling interval, the mean bytes between samples. It is given the time and the heap's size.
//
// It aims at kTargetSamples live samples, and cost is only a ceiling: each sample widens the interval in
// proportion to what it cost, and the time that is earned narrows it again, down to the target. So the
// interval stays even, which keeps the variance low.
//
// Threads may race on it, since any interval gives unbiased sums.
#pragma once

#include <algorithm>
#include <cstdint>

#include "shim/platform/atomic.h"

namespace libstat {

class SamplingController {
 public:
  // Puts a site with 2% of the heap within 20%.
  static constexpr uint64_t kTargetSamples = 8192;
  static constexpr uint64_t kMinIntervalBytes = 1 << 10;

  // A first stack is dear, so a process is sampled sparsely until it is this large or this old.
  static constexpr uint64_t kFirstIntervalBytes = 64 << 10;
  static constexpr uint64_t kWarmUpBytes = 24 << 10, kWarmUpNs = 2'000'000;

  // Samples may take one part in this many of the time.
  static constexpr uint64_t kSmallParts = 128, kLargeParts = 1000;
  // A large heap whose peak holds steady is a service's, where a slow leak needs the whole target to show.
  // The target itself keeps that cheap, unless the service allocates gigabytes a second.
  static constexpr uint64_t kServiceParts = 20, kServiceBytes = 96 << 20, kServiceSteadyNs = 30'000'000;

  // Large blocks have an interval of their own, or a run of them would leave the small ones without a sample.
  enum Lane { kSmall, kLarge };

  [[nodiscard]] uint64_t interval_bytes(Lane lane) const { return load(intervals_[lane]); }

  // Rises when the small interval has narrowed so much that countdowns should be drawn again.
  [[nodiscard]] uint64_t epoch() const { return load(epoch_); }

  // In `elapsed_ns` the process used `cpu_ns`. Time off the CPU earns a quarter: all of it would charge a
  // program for every other that shares its processor.
  void pass_time(uint64_t elapsed_ns, uint64_t cpu_ns, uint64_t heap_bytes) {
    const uint64_t running_ns = std::min(elapsed_ns, cpu_ns);
    const uint64_t busy_ns = running_ns + (elapsed_ns - running_ns) / 4;
    fetch_add(age_ns_, elapsed_ns);
    store(intervals_[kLarge], narrowed(interval_bytes(kLarge), busy_ns / kLargeParts));
    earn(is_service(heap_bytes) ? elapsed_ns / kServiceParts : busy_ns / kSmallParts, heap_bytes);
  }

  // Blocks that raise the peak may be there for good, so they earn a small part of what their page faults
  // cost.
  void follow_heap(uint64_t heap_bytes) {
    const uint64_t peak_bytes = load(peak_bytes_);
    if (heap_bytes < peak_bytes + std::max(kMinIntervalBytes, peak_bytes / kGrowthSteps)) return;
    store(peak_bytes_, heap_bytes);
    earn((heap_bytes - peak_bytes) / kGrowthBytesPerNs, heap_bytes);
  }

  void charge(Lane lane, uint64_t cost_ns) {
    const uint64_t bytes = interval_bytes(lane);
    store(intervals_[lane],
          std::min(kMaxIntervalBytes, bytes + 1 + bytes * std::min(cost_ns, kMaxChargeNs) / kInertiaNs));
  }

 private:
  static constexpr uint64_t kMaxIntervalBytes = uint64_t{1} << 36;
  // The cost that widens an interval e-fold.
  static constexpr uint64_t kInertiaNs = 400'000;
  // A sample that took longer was most likely preempted.
  static constexpr uint64_t kMaxChargeNs = 30'000;
  static constexpr uint64_t kGrowthBytesPerNs = 32, kGrowthSteps = 256;
  // A peak is steady until it has risen by one part in this many.
  static constexpr uint64_t kSteadyParts = 64;

  static uint64_t narrowed(uint64_t bytes, uint64_t earned_ns) {
    return std::max(kMinIntervalBytes, bytes * kInertiaNs / (kInertiaNs + earned_ns % kInertiaNs) >>
                                           std::min<uint64_t>(earned_ns / kInertiaNs, 32));
  }

  bool is_service(uint64_t heap_bytes) {
    const uint64_t steady_bytes = load(steady_bytes_);
    if (heap_bytes > steady_bytes + steady_bytes / kSteadyParts) {
      store(steady_bytes_, heap_bytes);
      store(steady_since_ns_, load(age_ns_));
    }
    return heap_bytes >= kServiceBytes && load(age_ns_) - load(steady_since_ns_) >= kServiceSteadyNs;
  }

  void earn(uint64_t earned_ns, uint64_t heap_bytes) {
    const uint64_t before_bytes = interval_bytes(kSmall);
    const bool was_warm = load(widest_bytes_) != 0;
    if (!was_warm && heap_bytes < kWarmUpBytes && load(age_ns_) < kWarmUpNs) return;
    const uint64_t bytes =
        std::clamp(heap_bytes / kTargetSamples,
                   was_warm ? narrowed(before_bytes, earned_ns) : kMinIntervalBytes, kMaxIntervalBytes);
    store(intervals_[kSmall], bytes);
    const uint64_t widest_bytes = std::max({load(widest_bytes_), before_bytes, bytes});
    const bool is_new_epoch = widest_bytes > 2 * bytes;
    store(widest_bytes_, is_new_epoch ? bytes : widest_bytes);
    if (is_new_epoch) fetch_add(epoch_, 1);
  }

  uint64_t intervals_[2] = {kFirstIntervalBytes, kMinIntervalBytes};
  uint64_t epoch_ = 0;
  uint64_t widest_bytes_ = 0;  // of the small interval in this epoch; 0 until the warm-up is over
  uint64_t age_ns_ = 0, peak_bytes_ = 0;
  uint64_t steady_bytes_ = 0, steady_since_ns_ = 0;
};

}  // namespace libstat
