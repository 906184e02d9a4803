#pragma once

#include "shim/format/file.h"

namespace libstat::format {

// The tightest limits of a process's cgroups and of their ancestors, as last read. kUnknown stands for none.
// An image that ends before it has read them has no such record.
struct LimitsRecord {
  static constexpr RecordKind kKind = RecordKind::limits;
  RecordHeader header;
  uint64_t memory_bytes;
  uint64_t millicpus;  // the quota of CPU time, in thousandths of a CPU
};

}  // namespace libstat::format
