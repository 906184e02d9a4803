// The limits of the process's cgroups. They are kept in the trace, which may be read on another machine.
#pragma once

#include <cstdint>

namespace libstat::limits {

void record();

// Leaves out short-lived processes, which mostly share their parent's limits. One thread at a time.
void record_if_due(uint64_t now_ns);

}  // namespace libstat::limits
