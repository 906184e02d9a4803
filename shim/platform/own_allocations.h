// Tells the blocks that libc allocates for the shim from those of a signal handler that interrupted it.
#pragma once

#include <utility>

#include "shim/platform/atomic.h"

namespace libstat {

// Put one around each call out of the shim that may reach malloc. Those blocks are in no count.
class OwnAllocations {
 public:
  OwnAllocations() : outer_(std::exchange(is_active_, true)) { keep_order(); }
  OwnAllocations(const OwnAllocations&) = delete;
  OwnAllocations& operator=(const OwnAllocations&) = delete;
  ~OwnAllocations() { store(is_active_, outer_); }

  static bool is_active() { return is_active_; }

 private:
  static inline constinit thread_local bool is_active_ = false;
  bool outer_;
};

}  // namespace libstat
