#pragma once

#include <cstdint>

namespace libstat {

// What a thread has flushed of its balance, and when it must flush again.
struct BatchState {
  int64_t threshold_bytes;  // how far the balance may move unflushed
  int64_t flush_above_bytes;
  int64_t flushed_bytes, flushed_slop_bytes, flushed_limit_bytes;
  uint32_t overflow_count;
  uint64_t overflows_since_ns, flushed_ns;
};

}  // namespace libstat
