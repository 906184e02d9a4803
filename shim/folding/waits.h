// What a parent notes of its children once they are being folded, in bounded room.
#pragma once

#include <span>

#include "shim/format/file.h"

namespace libstat::folding {

// A child that the parent has started, and has not yet written down.
struct Start {
  static constexpr size_t kCommandBytes = 240;

  int32_t pid;
  uint32_t command_bytes;
  uint64_t start_ns;
  char command[kCommandBytes];
};

// Counts one more record about a child. True if this and all later ones go through the functions below.
bool is_folding_children();

// A recorded child speaks for itself, so its start is only remembered, in case it turns out not to be
// recorded. The caller fills in the rest. Null if there is no memory.
Start* remember_start(int32_t pid);
// For a child that will be waited for inside libc.
void count_unseen_wait();

struct WaitOutcome {
  bool needs_record;
  const Start* start;  // to be written down too, or null
};
WaitOutcome absorb_wait(const format::ChildRecord& wait);

}  // namespace libstat::folding
