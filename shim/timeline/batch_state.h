#pragma once

#include "shim/format/thread.h"
#include "shim/timeline/batch_policy.h"

namespace libstat {

// What heap calls add to a thread's record, apart from the tally of their sizes.
struct HeapChange {
  int64_t bytes = 0, slop_bytes = 0;
  int64_t free_count = 0, resize_count = 0, copied_bytes = 0, large_call_count = 0;
};

// The calls of signal handlers that interrupted the shim while it may have been rewriting the record.
struct DeferredCalls {
  uint64_t call_count;
  int64_t high_bytes;  // the most that change.bytes has been
  HeapChange change;
  format::Tally allocated[format::kClassCount];
};

// What a thread has flushed of its balance, and when it must flush again.
struct BatchState {
  int64_t threshold_bytes;  // how far the balance may move unflushed
  int64_t flush_above_bytes;
  int64_t flushed_bytes, flushed_slop_bytes, flushed_limit_bytes;
  uint64_t flushed_ns;
  BatchPolicy policy;
  DeferredCalls deferred;
};

}  // namespace libstat
