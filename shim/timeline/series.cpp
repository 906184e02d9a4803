#include "shim/timeline/series.h"

#include <algorithm>

#include "shim/platform/arena.h"
#include "shim/trace/records.h"

namespace libstat::timeline {
namespace {

using format::SampleRecord;

void rewrite(SampleRecord& record, SampleRecord sample) {
  const uint64_t time_ns = sample.usage.time_ns;
  store(record.usage.time_ns, 0);
  keep_order();
  sample.header = record.header;
  sample.usage.time_ns = 0;
  record = sample;
  store(record.usage.time_ns, time_ns);
}

void merge_into(SampleRecord& later, SampleRecord& earlier, uint64_t start_ns) {
  const __uint128_t earlier_ns = earlier.usage.time_ns - start_ns;
  const __uint128_t later_ns = __uint128_t{later.usage.time_ns - earlier.usage.time_ns} + 1;
  later.min_live_bytes = std::min(later.min_live_bytes, earlier.min_live_bytes);
  later.max_live_bytes = std::max(later.max_live_bytes, earlier.max_live_bytes);
  later.mean_live_bytes =
      (earlier.mean_live_bytes * earlier_ns + later.mean_live_bytes * later_ns) / (earlier_ns + later_ns);
  // Adding one puts kUnknown below every real size.
  if (earlier.residency.rss_bytes + 1 > later.residency.rss_bytes + 1) {
    SampleRecord merged = later;
    merged.residency = earlier.residency;
    merged.sharing = earlier.sharing;
    rewrite(later, merged);
  }
  store(earlier.usage.time_ns, 0);
}

}  // namespace

void Series::halve() {
  const uint64_t first_ns = trace::process->at_load.time_ns;
  uint64_t start_ns = first_ns;
  const size_t kept = used_count_ / 2;
  for (size_t i = 0; i < kept; i++) {
    merge_into(*samples_[2 * i + 1], *samples_[2 * i], start_ns);
    std::swap(samples_[i], samples_[2 * i + 1]);
    start_ns = samples_[i]->usage.time_ns;
  }
  if (used_count_ % 2 != 0) std::swap(samples_[kept], samples_[used_count_ - 1]);
  used_count_ -= kept;
  spacing_ns_ = (start_ns - first_ns) / kept;
}

void Series::add_record() {
  if (samples_ == nullptr)
    samples_ = static_cast<SampleRecord**>(arena::allocate(sizeof(void* [kMaxSamples])));
  auto* record = samples_ == nullptr ? nullptr : trace::add<SampleRecord>();
  if (record == nullptr) return;
  trace::commit(*record);
  samples_[record_count_++] = record;
}

void Series::add(const SampleRecord& sample) {
  if (used_count_ == record_count_ && record_count_ < kMaxSamples) add_record();
  if (used_count_ == record_count_ && used_count_ >= 2) halve();
  if (used_count_ < record_count_) rewrite(*samples_[used_count_++], sample);
}

}  // namespace libstat::timeline
