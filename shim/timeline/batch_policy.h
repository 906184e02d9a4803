// How far a thread's balance may move before it is flushed: its batch threshold. A wide one is cheap, and a
// narrow one keeps the peak of several threads accurate.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace libstat {

class BatchPolicy {
 public:
  struct Moment {
    uint64_t now_ns;
    int64_t peak_bytes;
    uint32_t thread_count;
  };

  // Fits a 64 KiB block, and keeps the error of five threads under 1% of 40 MB.
  static constexpr int64_t kBusyBytes = 72 << 10;
  // A lone thread's peak is exact at any threshold. Only the timeline's grain limits it.
  static constexpr int64_t kLoneBytes = 1 << 20;
  // On a large heap, all thresholds together may be this part of the peak.
  static constexpr int64_t kPeakParts = 256;
  static constexpr uint32_t kOverflowsPerDoubling = 64;
  // A lone thread gets a wider threshold for that many overflows within the first, and loses it by halves.
  static constexpr uint64_t kHotNs = 20'000'000, kHalvingNs = 50'000'000;

  // Each returns the new threshold. The balance has outrun it:
  int64_t after_overflow(int64_t threshold_bytes, const Moment& moment) {
    if (++overflow_count_ < kOverflowsPerDoubling) return threshold_bytes;
    overflow_count_ = 0;
    const bool is_hot = moment.now_ns - std::exchange(changed_ns_, moment.now_ns) < kHotNs;
    const int64_t lone_bytes = is_hot && moment.thread_count == 1 ? kLoneBytes : 0;
    return std::min(2 * threshold_bytes, std::max(usual_limit_bytes(moment), lone_bytes));
  }

  // Only time has passed:
  int64_t after_time(int64_t threshold_bytes, const Moment& moment) {
    if (threshold_bytes <= usual_limit_bytes(moment) || moment.now_ns - changed_ns_ < kHalvingNs)
      return threshold_bytes;
    changed_ns_ = moment.now_ns;
    return threshold_bytes / 2;
  }

  // Well below the peak, the high-water mark can start ahead of the balance, so that rises stay on the
  // shortest path. It starts furthest ahead of a balance that is growing.
  static int64_t head_start_bytes(int64_t threshold_bytes, int64_t moved_bytes, bool is_well_below_peak) {
    constexpr int64_t kParts = 16, kGrowing = 15, kSteady = 8, kShrinking = 2;
    if (!is_well_below_peak) return 0;
    if (moved_bytes > threshold_bytes) return threshold_bytes / kParts * kGrowing;
    return threshold_bytes / kParts * (moved_bytes < -threshold_bytes / kParts ? kShrinking : kSteady);
  }

 private:
  static int64_t usual_limit_bytes(const Moment& moment) {
    return std::max(kBusyBytes,
                    moment.peak_bytes / (kPeakParts * std::max<uint32_t>(1, moment.thread_count)));
  }

  uint32_t overflow_count_ = 0;
  uint64_t changed_ns_ = 0;
};

}  // namespace libstat
