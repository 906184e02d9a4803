// The records that describe one program image and its course over time.
#pragma once

#include "shim/format/file.h"

namespace libstat::format {

// The clocks and kernel counts of a pid at one moment. The kernel's carry over an exec and restart at
// a fork. Any field but the time may be kUnknown.
struct Usage {
  uint64_t time_ns;  // stored last; 0 if this moment has not come
  uint64_t cpu_ns;
  uint64_t system_ns;  // the part of cpu_ns spent in the kernel
  uint64_t page_faults;
  uint64_t context_switches;
  uint64_t cpu_migrations;
  // CPU time since this image began. The three do not overlap, and all lie within cpu_ns, but they
  // are estimates: their sum may exceed it.
  uint64_t small_calls_ns;
  uint64_t large_calls_ns;
  uint64_t profiler_ns;
};

// Where resident memory was at one moment. What the parts leave of rss_bytes is "other".
// rss_bytes is kUnknown if it could not be read; the parts are then kUnknown too, and may be so alone.
struct Residency {
  uint64_t time_ns;
  uint64_t rss_bytes;
  uint64_t live_bytes;
  uint64_t slop_bytes;
  uint64_t retained_bytes;
  uint64_t mapped_bytes;  // anonymous mappings that the program made itself
  uint64_t file_bytes;    // code, static data, and mapped files
  uint64_t profiler_bytes;
  uint64_t untouched_bytes;  // live but not resident, so no part of rss_bytes
  uint64_t stack_bytes;      // in format 1, which has them in "other", always 0
};

// The part of RSS that other processes had mapped too. The rest of it was this process's alone.
struct Sharing {
  uint64_t time_ns;  // when this was measured, which may be before its sample; 0 if it was not
  uint64_t anonymous_bytes;
  uint64_t file_bytes;  // with shared memory
  uint64_t unused;
};

// One point of the timeline. Samples lie in the file in any order. When the timeline is full,
// neighbours merge: the later one takes the extremes of both, and the earlier one's time becomes 0.
// To read one, load usage.time_ns before and after, and drop it if that is 0 or has changed.
struct SampleRecord {
  static constexpr RecordKind kKind = RecordKind::sample;
  RecordHeader header;
  Usage usage;
  // Totals since this image began.
  uint64_t allocated_bytes;
  uint64_t allocation_count;
  uint64_t copied_bytes;
  uint64_t call_count;  // small and large allocator calls
  uint64_t contended_count;
  uint64_t spin_count;
  uint64_t yield_count;
  // At this moment, inherited blocks included.
  uint64_t live_bytes;
  uint64_t slop_bytes;
  // Over the time since the previous sample, or since the start.
  uint64_t min_live_bytes;
  uint64_t mean_live_bytes;
  uint64_t max_live_bytes;
  Residency residency;  // the highest RSS seen in that time
  Sharing sharing;      // of that RSS; from format 2
};
inline constexpr size_t kFormat1SampleBytes = offsetof(SampleRecord, sharing);

// What the threads have flushed of their balances. docs/architecture.md derives the error bound.
struct HeapTotals {
  int64_t live_bytes;  // inherited blocks included; within slack_bytes of the threads' sum
  int64_t slop_bytes;
  int64_t large_live_bytes;
  int64_t max_large_live_bytes;
  int64_t peak_bytes;  // a thread may hold a higher one that is not yet flushed: see HeapCounters
  int64_t slop_at_peak_bytes;
  uint64_t peak_ns;
  uint64_t peak_epoch;       // counts the rises of peak_bytes: see SiteRecord
  uint64_t slack_bytes;      // how much the running threads may leave unflushed, together
  uint64_t max_slack_bytes;  // its highest while several threads ran: the error bound of the peak
};

enum ProcessFlag : uint32_t {
  kOwnMalloc = 1U << 0,         // the executable defines malloc: only the calls that it passes on are seen
  kHeapBypassed = 1U << 1,      // loaded code reaches an allocator directly (RTLD_DEEPBIND, dlmopen)
  kSlopUnknown = 1U << 2,       // the allocator has no malloc_usable_size
  kConfined = 1U << 3,          // a seccomp filter refused calls that the shim samples with
  kCommandCut = 1U << 4,        // the arguments were too long to keep whole
  kBadSetting = 1U << 5,        // LIBSTAT_STACKS was not understood, and `auto` was used
  kSlowUnwinder = 1U << 6,      // libunwind was wanted but did not load
  kOwnOperatorNew = 1U << 7,    // the program replaces operator new: only the malloc calls below it are seen
  kArenaReset = 1U << 8,        // jemalloc dropped the blocks of a whole arena, and they still count as live
  kSecondAllocator = 1U << 9,   // blocks came, unseen, from another allocator than the one behind malloc
  kSanitizerLinked = 1U << 10,  // it reports the calls, and a realloc as an allocation and a free
  kAllocatorSealed = 1U << 11,  // operator new and the allocator's own functions could not be hooked
};

enum class StackMode : uint32_t { automatic, all, off, interval };
enum class Ending : uint32_t { none, exited };

// What was dropped for want of memory, room in the file or a lock.
struct Losses {
  uint64_t blocks;         // allocations that were counted but not tracked, so live bytes omit them
  uint64_t unknown_frees;  // frees of blocks that the shim never saw allocated; not in any count
  uint64_t threads;        // threads with no record, whose counts are missing
  uint64_t records;        // samples, sites, locks, mappings and children
};

// The first record of an image's first extent.
struct ProcessRecord {
  static constexpr RecordKind kKind = RecordKind::process;
  RecordHeader header;
  uint32_t id;
  uint32_t forked_from_id;  // 0 for an image that exec started. A fork has its parent's command.
  int32_t pid;
  int32_t parent_pid;      // when the image began
  uint64_t start_ticks;    // field 22 of /proc/PID/stat, which exec keeps; or kUnknown
  uint64_t pid_namespace;  // inode of /proc/PID/ns/pid, or kUnknown
  uint32_t flags;          // ProcessFlag
  uint32_t cpu_count;      // 0 if unknown
  char allocator[48];      // "glibc", "mimalloc", "jemalloc", "tcmalloc", or a library's file name
  char libc_version[16];
  StackMode stack_mode;
  Ending ending;  // stored after exit_status and the last sample
  int32_t exit_status;
  uint32_t thread_count;  // all that ever ran, the first included
  uint32_t running_thread_count;
  uint32_t peak_thread_count;
  uint64_t sampling_interval_bytes;

  // at_load is when the shim started. A fork starts there, from zero. An exec started earlier, in the
  // kernel and the loader: at its predecessor's last sample, or else about at_load.cpu_ns before.
  Usage at_load;
  Usage at_main;  // not reached in a fork, which has no INIT phase
  Usage at_exit;  // main returned or exit was called

  uint64_t inherited_bytes;
  uint64_t inherited_slop_bytes;
  uint64_t max_slop_bytes;      // over all samples
  uint64_t max_rss_bytes;       // VmHWM at the last sample, or kUnknown
  uint64_t sample_count;        // taken, before any were merged
  uint64_t max_small_pause_ns;  // kUnknown until a call has been timed
  uint64_t max_large_pause_ns;
  Losses lost;
  HeapTotals heap;
};

// Followed by `bytes` of arguments, each ending in NUL.
struct CommandRecord {
  static constexpr RecordKind kKind = RecordKind::command;
  RecordHeader header;
  uint64_t bytes;
};

static_assert(sizeof(SampleRecord) == 288 && sizeof(ProcessRecord) == 528,
              "the layout changed: raise kTraceVersion");

}  // namespace libstat::format
