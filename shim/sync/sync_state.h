#pragma once

#include <cstdint>

namespace libstat {

struct SyncState {
  // The program's locks that this thread holds. Slow work is put off meanwhile, since others may be waiting.
  uint32_t held_lock_count;
};

}  // namespace libstat
