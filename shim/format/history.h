// A site's live bytes at a bounded number of moments, whose spacing doubles as its image grows older.
//
// Time is in ticks since SamplingRecord::start_ns, and the moments are the multiples of the spacing. A
// moment's slot is its tick modulo an odd number. That gives each multiple of any power of two a slot of its
// own, so nothing has to move when the spacing doubles.
#pragma once

#include <bit>

#include "shim/format/stacks.h"

namespace libstat::format {

inline constexpr uint64_t kTickNs = 10'000'000;
inline constexpr uint64_t kMaxMoments = 64;

constexpr uint64_t moment_spacing(uint64_t latest_tick) {
  return std::bit_ceil(latest_tick / kMaxMoments + 1);
}

// An Estimate in one word, so that it cannot tear. The variance keeps its exponent and nine bits.
struct PackedEstimate {
  static constexpr unsigned kValueBits = 44;
  static constexpr uint64_t kMaxValue = (uint64_t{1} << kValueBits) - 1;

  static constexpr uint64_t pack(uint64_t value, uint64_t variance_bits) {
    return (variance_bits << 1 & ~kMaxValue) | std::min(value, kMaxValue);
  }
  static constexpr Estimate unpack(uint64_t word) {
    return {word & kMaxValue, std::bit_cast<double>((word & ~kMaxValue) >> 1)};
  }
};

// It is filled in only when the site's live bytes change. So it holds the moments up to
// SiteRecord::changed_tick, and later ones have the site's present figure. A site without one held nothing at
// those earlier moments.
struct SiteHistoryRecord {
  static constexpr RecordKind kKind = RecordKind::site_history;
  static constexpr size_t kSlotCount = kMaxMoments + 1;
  RecordHeader header;
  uint64_t site_id;
  uint64_t live_bytes[kSlotCount];  // PackedEstimate

  // Stores `word` for each moment after `after_tick`, up to `tick`.
  void fill(uint64_t after_tick, uint64_t tick, uint64_t word) {
    const uint64_t spacing = moment_spacing(tick);
    for (uint64_t moment = tick / spacing * spacing; moment > after_tick; moment -= spacing)
      __atomic_store_n(&live_bytes[moment % kSlotCount], word, __ATOMIC_RELAXED);
  }
  [[nodiscard]] Estimate at(uint64_t moment) const {
    return PackedEstimate::unpack(live_bytes[moment % kSlotCount]);
  }
};

static_assert(sizeof(SiteHistoryRecord) == 536, "the layout changed: raise kTraceVersion");

}  // namespace libstat::format
