// The records that name code: modules, call stacks, and what was counted against each stack.
// Ids count from 1 within one program image, and 0 means "none".
#pragma once

#include "shim/format/thread.h"

namespace libstat::format {

// An address as the module's ELF file numbers it, or the run-time address if the module is 0.
struct Location {
  uint64_t address : 48;
  uint64_t module_id : 16;
};

// Followed by `path_bytes` of absolute path, with no NUL.
struct ModuleRecord {
  static constexpr RecordKind kKind = RecordKind::module;
  RecordHeader header;
  uint32_t id;
  uint16_t path_bytes;
  uint16_t build_id_bytes;  // 0 if the module has none
  uint8_t build_id[32];
  // The file when it was first seen, to tell a rebuilt one that has no build id; or kUnknown.
  uint64_t file_bytes;
  uint64_t modified_unix_ns;
};

// Stacks form a tree of frames, and a stack is named by the id of its innermost frame. This record is
// followed by `count` Locations: frames first_id, first_id + 1... Each was called by the one before it,
// and the first by `caller_id`, which is lower. Addresses are return addresses. The shim's own frames
// are left out, so the innermost is the caller of malloc.
struct FramesRecord {
  static constexpr RecordKind kKind = RecordKind::frames;
  RecordHeader header;
  uint32_t first_id;
  uint32_t caller_id;
  uint64_t count;
};

// A sum over samples, each weighted by the inverse of its probability, and the variance of that sum.
// The variance is 0 when every call was sampled.
struct Estimate {
  uint64_t value;
  double variance;
};

// A block is short-lived if its own thread frees it within this many further allocations.
inline constexpr uint64_t kShortLifeAllocations = 16;

// The heap blocks that one stack allocated on one thread. A realloc moves its block to the realloc's stack,
// and blocks inherited over a fork belong to no site of the child.
//
// live_at_peak is brought up to date only when `live` changes. So the bytes at the peak are `live`
// if peak_epoch differs from HeapTotals::peak_epoch, or if a thread holds an unflushed peak.
struct SiteRecord {
  static constexpr RecordKind kKind = RecordKind::site;
  RecordHeader header;
  uint64_t frame_id;  // 0 collects the samples that have no stack
  uint64_t sample_count;
  uint64_t peak_epoch;
  Estimate allocated_bytes;
  Estimate allocation_count;
  Estimate live_bytes;
  Estimate live_at_peak_bytes;
  Estimate slop_bytes;  // over all its allocations
  Estimate short_lived_count;
  Estimate live_count;
  // From format 2.
  uint32_t id;            // as in BlockSample. A fork's ids go on from its parent's.
  int32_t tid;            // 0 if the site is shared by the threads past a limit
  uint64_t changed_tick;  // of the last change to live_bytes: see SiteHistoryRecord
};
inline constexpr size_t kFormat1SiteBytes = offsetof(SiteRecord, id);

// What all of an image's sites share. From format 2.
struct SamplingRecord {
  static constexpr RecordKind kKind = RecordKind::sampling;
  RecordHeader header;
  uint64_t start_ns;         // tick 0 of the histories
  uint64_t tables_address;   // of the BlockTables, in the program's memory
  uint32_t first_site_id;    // a block with a lower one was inherited over a fork
  uint32_t lacks_histories;  // not 0 if some site has gone without a history, for want of room
};

// The anonymous mappings that one stack made with mmap, mremap or sbrk.
struct MappingSiteRecord {
  static constexpr RecordKind kKind = RecordKind::mapping_site;
  RecordHeader header;
  uint64_t frame_id;
  uint64_t call_count;
  uint64_t total_bytes;
  // At the sample with the highest RSS.
  uint64_t mapped_bytes;
  uint64_t resident_bytes;
};

// One object that threads waited on. Address 0 collects, for its kind, those past the table's limit.
struct LockRecord {
  static constexpr RecordKind kKind = RecordKind::lock;
  RecordHeader header;
  SyncKind kind;
  uint32_t frame_id;  // a waiter, whose wait was at least half the longest
  uint64_t address;
  Location location;  // for its symbol; module 0 if it is not static data
  uint64_t wait_count;
  uint64_t wait_ns;
  uint64_t max_wait_ns;
  uint64_t frame_wait_ns;  // the wait of frame_id
};

static_assert(sizeof(ModuleRecord) == 64 && sizeof(FramesRecord) == 24 && sizeof(SiteRecord) == 160 &&
                  sizeof(SamplingRecord) == 32 && sizeof(MappingSiteRecord) == 48 && sizeof(LockRecord) == 64,
              "the layout changed: raise kTraceVersion");

}  // namespace libstat::format
