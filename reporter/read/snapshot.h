// Copies of records that their program may be changing, and checks of the copies.
#pragma once

#include <optional>

#include "reporter/read/trace.h"

namespace libstat {

// Word by word and in order, so that no field tears and one that is "stored last" vouches for those after it.
template <class Record>
Record snapshot(const void* source) {
  using Word [[gnu::may_alias]] = uint64_t;
  constexpr size_t kWordBytes = sizeof(Word);
  uint64_t words[sizeof(Record) / kWordBytes];
  for (size_t i = 0; i < std::size(words); i++) {
    words[i] = __atomic_load_n(static_cast<const Word*>(source) + i, __ATOMIC_ACQUIRE);
  }
  return std::bit_cast<Record>(words);
}

// Empty if the sample has been merged away.
std::optional<format::SampleRecord> snapshot_sample(const format::SampleRecord* source);

using ThreadSources = std::span<const format::ThreadRecord* const>;

// Fills in the threads and the totals, in an order that never shows a free without its allocation.
// Returns how many records were left out as damaged.
size_t snapshot_threads(Image& image, const format::ProcessRecord* process, ThreadSources threads);

// Keeps the waits that lasted throughout the copying, so a ring among them is no illusion. Returns how many
// records were left out as damaged.
size_t snapshot_thread_locks(Image& image, std::span<const format::ThreadLocksRecord* const> sources);

// False for a record that no shim could have written.
bool is_sound(const format::ProcessRecord& record);
bool is_sound(const format::SampleRecord& record);
bool is_sound(const format::ChildRecord& record);
bool is_sound(const format::WaitTotalsRecord& record);
bool is_sound(const format::SiteRecord& record);
bool is_sound(const format::SamplingRecord& record);
bool is_sound(const format::SiteHistoryRecord& record);
bool is_sound(const format::ShadowRecord& record);
bool is_sound(const format::LimitsRecord& record);
bool is_sound(const format::MappingSiteRecord& record);
bool is_sound(const format::ModuleRangeRecord& record);
bool is_sound(const format::ScanRecord& record);
bool is_sound(const format::ScanSite& site);
bool is_sound(const format::LockRecord& record);
bool is_sound(const format::LockOriginRecord& record);
bool is_sound(const format::WaitSiteRecord& record);

}  // namespace libstat
