// Which file an address belongs to. A module is written to the trace when a frame first falls in it, so
// one that is unloaded later is still known.
#pragma once

#include "shim/format/stacks.h"

namespace libstat {

// The caller holds stacks_lock for as long as one lives.
class ModuleFinder {
 public:
  explicit ModuleFinder(uint64_t code_epoch);
  format::Location locate(uintptr_t address);

 private:
  // The last module found, since neighbouring frames mostly share one.
  uintptr_t start_ = 0, end_ = 0, bias_ = 0;
  uint16_t id_ = 0;
};

void reset_modules_after_fork(bool consistent);

}  // namespace libstat
