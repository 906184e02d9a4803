// Appending records to this program image's extents.
#pragma once

#include "shim/format/process.h"
#include "shim/format/thread.h"
#include "shim/platform/atomic.h"
#include "shim/trace/views.h"

namespace libstat::trace {

// This image's record, or null while nothing is being recorded.
inline format::ProcessRecord* process = nullptr;

// Anyone may write anything into the trace, so the shim steers by this private copy. It never takes an index,
// a pointer, a divisor or a loop's bound from a record.
struct Identity {
  uint32_t image_id;
  int32_t pid;
  uint64_t pid_namespace;
  uint32_t run_flags;  // format::RunFlag
  bool is_fork;
  format::StackMode stack_mode;
  uint64_t interval_bytes;  // if the user has set one
};
inline constinit Identity identity{};

// A thread's record, behind one that readers skip. Whoever overwrites the file reaches that one first.
struct alignas(64) ThreadSlot {
  format::RecordHeader header;
  uint64_t seal;  // the run's start time
  // The hot path reads these before it writes, and takes its slow branch if they have changed.
  uintptr_t window_starts[6];
  format::ThreadRecord record;
};

// Null if there is no memory. It lies outside the file if that has no room, and the loss is counted.
ThreadSlot* add_thread_slot();

// False once the file has been overwritten, or cut short.
inline bool is_intact(const ThreadSlot& slot) {
  return load(slot.seal) == seal && load(header->start_ns) == seal;
}

// Starts a new image, leaving any earlier one's extents alone. False if there is no room.
bool begin_image(size_t first_extent_bytes);

format::RecordHeader* add_bytes(size_t bytes);

// Zeroed, or null, which counts as a lost record. Lock-free and async-signal-safe. Readers skip it until
// commit().
template <class Record>
Record* add(size_t trailing_bytes = 0) {
  return reinterpret_cast<Record*>(add_bytes(sizeof(Record) + trailing_bytes));
}

template <class Record>
void commit(Record& record) {
  store(record.header.kind, Record::kKind);
}

template <class T, class Record>
T* trailing(Record& record) {
  return reinterpret_cast<T*>(&record + 1);
}

inline void set_flag(format::ProcessFlag flag) {
  set_bits(process->flags, flag);
}

inline void count_lost_record() {
  fetch_add(process->lost.records, 1);
}

// Before a sandbox may forbid mapping more of the file.
void map_ahead();

size_t bytes_written();

}  // namespace libstat::trace
