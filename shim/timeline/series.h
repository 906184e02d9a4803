// The samples of one image in the trace. When they reach their limit, neighbours merge.
#pragma once

#include "shim/format/process.h"

namespace libstat::timeline {

// One caller at a time.
class Series {
 public:
  void add(const format::SampleRecord& sample);
  // The mean time between samples, as of the last merge.
  [[nodiscard]] uint64_t spacing_ns() const { return spacing_ns_; }

 private:
  static constexpr size_t kMaxSamples = 512;

  void add_record();
  void halve();

  format::SampleRecord** samples_ = nullptr;  // in order of time; those past used_count_ are free
  size_t used_count_ = 0, record_count_ = 0;
  uint64_t spacing_ns_ = 0;
};

}  // namespace libstat::timeline
