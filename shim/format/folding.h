// How ended processes are folded together, so that a program which forks without end has a bounded trace.
//
// Once a run has had kUnfoldedProcessCount processes, each new one takes a slot, which lists its extents.
// When it has gone, the slot's next tenant adds its counts to the slot's totals and reuses its extents. A
// tenant that failed, or that is among the heaviest, is kept instead: the slot forgets its extents.
#pragma once

#include "shim/format/process.h"
#include "shim/format/thread.h"

namespace libstat::format {

inline constexpr uint32_t kUnfoldedProcessCount = 1000;

// As ExtentHeader::process_id, for extents that belong to no image.
inline constexpr uint32_t kFreeExtent = UINT32_MAX, kSlotExtent = UINT32_MAX - 1,
                          kSlotTableExtent = UINT32_MAX - 2;

struct KernelTotals {
  uint64_t cpu_ns;
  uint64_t system_ns;
  uint64_t page_faults;
  uint64_t context_switches;
};

// The waits of one image that have no ChildRecord.
struct WaitTotalsRecord {
  static constexpr RecordKind kKind = RecordKind::wait_totals;
  RecordHeader header;
  uint64_t uncounted_count;  // of waits that gave no counts
  KernelTotals all;
  uint64_t max_rss_bytes;
  uint64_t unused;
  // The children among them that were not recorded.
  uint64_t unrecorded_count;
  uint64_t unrecorded_failed_count;
  KernelTotals unrecorded;
};

// In each image that has a slot.
struct TenantRecord {
  static constexpr RecordKind kKind = RecordKind::tenant;
  RecordHeader header;
  uint32_t ancestor_id;  // the nearest image that it descends from by forks alone and that has no slot; or 0
  uint32_t unused;
  ChildRecord wait;  // from SlotState, once the tenant is kept
};

// The tenants that ended in one period. Live bytes leave out those inherited.
struct FoldedPeriod {
  uint64_t allocated_bytes;
  uint64_t allocation_count;
  uint64_t cpu_ns;
  uint64_t max_live_bytes;  // of one tenant; also of those that ended later
  // Bytes times the seconds that they were held.
  uint64_t live_byte_seconds;
  uint64_t private_byte_seconds;
};

struct FoldedTotals {
  static constexpr size_t kPeriodCount = 16;
  // The periods begin at the run's start. Neighbours merge, and their length doubles, as the run goes on.
  static constexpr unsigned kFirstPeriodBits = 27, kMostDoublings = 32;

  uint32_t last_image_id;  // the slot's extents with an id up to this are in these totals
  uint32_t flags;          // ProcessFlag
  uint64_t image_count;
  uint64_t process_count;
  uint64_t failed_count;  // by a signal, with a status other than 0, or unseen
  uint64_t unrecorded_count;
  uint64_t thread_count;
  uint64_t start_ns;
  uint64_t end_ns;

  Tally allocated[kClassCount];
  Tally freed;
  uint64_t copied_bytes;
  uint64_t resize_count;
  uint64_t large_call_count;
  SyncTotals sync;
  KernelTotals kernel;
  uint64_t cpu_migrations;
  uint64_t run_queue_ns;
  uint64_t small_calls_ns;
  uint64_t large_calls_ns;
  uint64_t profiler_ns;
  uint64_t sample_count;
  Losses lost;

  // Of one tenant.
  uint64_t max_rss_bytes;
  uint64_t max_small_pause_ns;
  uint64_t max_large_pause_ns;

  uint64_t doubling_count;
  FoldedPeriod periods[kPeriodCount];

  [[nodiscard]] constexpr unsigned period_bits() const {
    return kFirstPeriodBits + static_cast<unsigned>(std::min<uint64_t>(doubling_count, kMostDoublings));
  }
};

// In blocks. One word, so that a kill cannot tear it.
struct alignas(8) ExtentPlace {
  uint32_t offset;  // 0 for none
  uint32_t size;
};

// The only content of a kSlotExtent. Only the slot's tenant writes to it.
struct SlotRecord {
  static constexpr size_t kMaxExtents = 24;

  // totals[fold_count % 2] holds. A fold writes the other, and takes effect by raising this.
  uint64_t fold_count;
  uint64_t extent_count;  // may pass the capacity, and the tenant is then kept
  ExtentPlace extents[kMaxExtents];
  FoldedTotals totals[2];
};

struct SlotState {
  uint32_t record_offset;  // of its kSlotExtent, in blocks; or 0
  uint32_t unborn_count;   // forks of the tenant that may still read its records
  uint64_t start_ticks;    // of the tenant
  ChildRecord wait;        // by the tenant's parent; of an earlier tenant unless the pid agrees
};

// One word, so that whoever sees a tenant gone cannot mark its successor.
struct alignas(8) Tenancy {
  static constexpr unsigned kTimeShift = 20;

  uint64_t pid : 23;  // 0 if the slot has never been used
  uint64_t is_gone : 1;
  // Since the run's start: when it took the slot or, once it has gone, when another may.
  uint64_t time : 40;
};

// The only content of the kSlotTableExtent.
struct SlotTable {
  static constexpr size_t kSlotCount = 1024, kMeasureCount = 4, kHeaviestCount = 16, kEndingCount = 512;

  uint64_t pid_namespace;  // other namespaces' processes have no slots
  // The last time at which a process may have started without a slot.
  uint64_t closed_ticks;
  uint64_t closed_ns;
  uint32_t probe_count;  // says which tenant to look for next
  uint32_t kept_failure_count;
  uint64_t heaviest[kMeasureCount][kHeaviestCount];
  uint8_t was_kept[kEndingCount];  // by exit status, or signal
  Tenancy tenancies[kSlotCount];
  SlotState states[kSlotCount];
};

inline constexpr size_t kSlotTableBytes = 27 * kBlockBytes;

static_assert(sizeof(WaitTotalsRecord) == 112 && sizeof(TenantRecord) == 96 && sizeof(SlotRecord) == 3904 &&
                  sizeof(SlotTable) == 107'552,
              "the layout changed: raise kTraceVersion");

}  // namespace libstat::format
