// Appending records to this program image's extents.
#pragma once

#include "shim/format/process.h"
#include "shim/platform/atomic.h"

namespace libstat::trace {

// This image's record, or null while nothing is being recorded.
inline format::ProcessRecord* process = nullptr;

// Starts a new image, leaving any earlier one's extents alone. False if there is no room.
bool begin_image(size_t first_extent_bytes);

format::RecordHeader* add_bytes(size_t bytes, size_t alignment);

// Zeroed, or null. Readers skip it until publish().
template <class Record>
Record* add(size_t trailing_bytes = 0, size_t alignment = format::kRecordAlignment) {
  return reinterpret_cast<Record*>(add_bytes(sizeof(Record) + trailing_bytes, alignment));
}

template <class Record>
void publish(Record& record) {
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

// Before the program gives up the right to grow the file, and perhaps even to map more of it.
void prepare_for_restriction(bool map_ahead);

size_t bytes_written();

}  // namespace libstat::trace
