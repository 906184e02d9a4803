// Measures how much of some ranges is resident, in steps of a few microseconds.
//
// Ranges that hold too much to measure whole are sampled: address space is cut into windows, one window in
// each group of `stride` is probed, and it stands for the group.
#pragma once

#include <algorithm>

#include "shim/memory/page_probe.h"
#include "shim/platform/hash.h"

namespace libstat {

class RangeSurvey {
 public:
  // For ranges of `span_bytes`, with up to `resident_bytes` in memory, to take about as long as `probe_count`
  // windows do. Sparse ones take longer, so that enough probes find something.
  void plan(const PageProbe& probe, uint64_t span_bytes, uint64_t resident_bytes, uint64_t probe_count) {
    constexpr uint64_t kLeastResidentProbes = 48;
    window_bytes_ = probe.window_bytes();
    resident_bytes = std::min(resident_bytes, span_bytes);
    const bool fits = probe.usual_cost_ns(span_bytes, resident_bytes) <=
                      3 * probe_count * probe.usual_cost_ns(window_bytes_, window_bytes_);
    const uint64_t group_bytes = std::min(span_bytes / probe_count, resident_bytes / kLeastResidentProbes);
    stride_ = fits ? 1 : std::max<uint64_t>(1, group_bytes / window_bytes_);
    next_ = end_ = 0;
  }

  // What one probe stands for; 0 if everything is probed.
  [[nodiscard]] uint64_t grain_bytes() const { return stride_ == 1 ? 0 : stride_ * window_bytes_; }
  [[nodiscard]] uint64_t stride() const { return stride_; }

  // The first address from `address` on that is in a probed window.
  [[nodiscard]] uintptr_t first_probed(uintptr_t address) const {
    for (uint64_t group = address / window_bytes_ / stride_;; group++) {
      // Random, so that it cannot fall in step with a pattern of mappings.
      const uint64_t window = group * stride_ + hash_with(0, group) % stride_;
      if (address < (window + 1) * window_bytes_) return std::max(address, window * window_bytes_);
    }
  }

  // Where one step from `address` ends.
  [[nodiscard]] uintptr_t step_end(uintptr_t address) const {
    const size_t step_bytes = stride_ == 1 ? kWindowsPerStep * window_bytes_ : window_bytes_;
    return (address / step_bytes + 1) * step_bytes;
  }

  void begin(uintptr_t start, uintptr_t end) {
    next_ = first_probed(start);
    end_ = end;
  }
  [[nodiscard]] bool is_done() const { return next_ >= end_; }

  // The resident bytes of all that the step stands for, or PageProbe's error.
  int64_t step(PageProbe& probe) {
    const uintptr_t start = next_;
    const uintptr_t end = std::min(end_, step_end(start));
    const int64_t bytes = probe.resident_bytes(start, end);
    next_ = first_probed(end);
    return bytes < 0 ? bytes : bytes * static_cast<int64_t>(stride_);
  }

 private:
  static constexpr size_t kWindowsPerStep = 32;

  size_t window_bytes_ = 1;
  uint64_t stride_ = 1;
  uintptr_t next_ = 0, end_ = 0;
};

}  // namespace libstat
