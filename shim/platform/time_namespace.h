#pragma once

#include "shim/format/file.h"

namespace libstat {

// Keeps now_ns() on the host's clock after a fork, an exec or a setns. True if it had to be shifted.
bool follow_time_namespace(const format::FileHeader& run);

}  // namespace libstat
