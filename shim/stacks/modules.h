// Which file an address belongs to. A module is written to the trace when a frame first falls in it, so
// one that is unloaded later is still known.
#pragma once

#include "shim/format/stacks.h"

namespace libstat {

// Lock-free. `code_epoch` must change whenever code has been unloaded.
class ModuleFinder {
 public:
  explicit ModuleFinder(uint64_t code_epoch) : code_epoch_(code_epoch) {}
  format::Location locate(uintptr_t address);

 private:
  uint64_t code_epoch_;
  // The last module found, since neighbouring frames mostly share one.
  uintptr_t start_ = 0, end_ = 0, bias_ = 0;
  uint16_t id_ = 0;
};

}  // namespace libstat
