// The outer layout of a trace. Every recorded process maps the file and counts in place.
//
//   | FileHeader | extent | extent | zeros | extent | ... | zeros |     each a multiple of kBlockBytes
//   extent:  | ExtentHeader | record | record | ... | zeros |           owned by one program image
//
// Integers are little-endian. Times are the host's CLOCK_MONOTONIC in nanoseconds, and 0 means "not reached".
// A later format only adds kinds of record, and fields at the end of a record that has no trailing data.
#pragma once

#include <cstddef>
#include <cstdint>

namespace libstat::format {

inline constexpr uint64_t kTraceMagic = 0x0054'4154'5342'494c;  // "LIBSTAT\0"
inline constexpr uint32_t kTraceVersion = 2;
inline constexpr uint32_t kExtentMagic = 0x5458'454c;  // "LEXT"
inline constexpr size_t kBlockBytes = 4096;
inline constexpr size_t kRecordAlignment = 16;

// A 64-bit field that could not be observed.
inline constexpr uint64_t kUnknown = UINT64_MAX;

enum class RecordKind : uint32_t {
  unfinished,  // still being written, or withdrawn: skip it
  process,
  command,
  thread,
  sample,
  child,
  module,
  frames,
  site,
  mapping_site,
  lock,
  lock_origin,
  wait_site,
  thread_locks,
  sampling,
  site_history,
  mapping_tables,
  shadow,
  module_range,
  scan,
  tenant,
  wait_totals,
  limits,
};

// The size is stored first and the kind last. A size of 0 ends the extent.
struct RecordHeader {
  RecordKind kind;
  uint32_t size_bytes;  // with this header and any trailing data; a multiple of kRecordAlignment
};

// The magic is stored last. A block that starts without it is unused.
struct ExtentHeader {
  uint32_t magic;
  uint32_t process_id;
  uint64_t size_bytes;
};

enum class ChildEvent : uint32_t {
  spawned,    // posix_spawn, an exec in a vfork child, a raw clone, or `statreport run` started `pid`
  shell,      // system or popen started `sh -c`; the pid is not known, and is 0
  replaced,   // the owner called exec, which has not failed
  reaped,     // a wait call, made at start_ns if that is not 0, returned the end of `pid`
  signalled,  // at start_ns the owner sent `pid`, which may be its own, the signal in wait_status
};

// What one process saw of another, or of its own successor. Followed by `command_bytes` of
// arguments, each ending in NUL. These records are the only evidence of a child that was not recorded.
struct ChildRecord {
  static constexpr RecordKind kKind = RecordKind::child;
  RecordHeader header;
  ChildEvent event;
  int32_t pid;  // in the owner's pid namespace
  uint64_t start_ns;
  uint64_t end_ns;      // stored after the fields below; 0 if this record does not hold the end
  int32_t wait_status;  // as waitpid encodes it
  uint32_t command_bytes;
  // From wait4, or kUnknown. They span every image of the pid and the descendants that it waited for.
  uint64_t user_ns;
  uint64_t system_ns;
  uint64_t max_rss_bytes;
  uint64_t page_faults;
  uint64_t context_switches;
};

enum RunFlag : uint32_t {
  kFirstPidOnly = 1U << 0,      // LIBSTAT_CHILDREN=0
  kNoArguments = 1U << 1,       // LIBSTAT_ARGS=0
  kKeepReserve = 1U << 2,       // some process can no longer grow the file, so the others grow it ahead
  kRecordingStopped = 1U << 3,  // some process found the file cut short or overwritten, or its disk full
  kScanAtExit = 1U << 8,        // `run --leaks`: new blocks are cleared, and every process keeps its records
};

struct FileHeader {
  uint64_t magic;
  uint32_t version;
  uint32_t flags;  // RunFlag
  uint64_t start_unix_ns;
  uint64_t start_ns;
  int32_t first_pid;
  uint32_t process_count;       // process ids are 1 to this
  uint32_t lost_process_count;  // images that found no room in the file
  uint32_t slot_table_offset;   // in blocks, or 0: see folding.h
  uint64_t used_bytes;          // extents end here; a shorter file was truncated
  uint64_t capacity_bytes;      // the file has disk blocks up to here
  char boot_id[40];             // empty if unknown
  char host[72];
  // Written by `statreport run` alone; its kind is `unfinished` otherwise.
  ChildRecord launched;
  char launched_command[3760];
  ChildRecord launcher;  // its CPU time and counts alone: what the first pid had used before the exec
};

static_assert(sizeof(ChildRecord) == 80 && sizeof(FileHeader) == kBlockBytes,
              "the layout changed: raise kTraceVersion");

}  // namespace libstat::format
