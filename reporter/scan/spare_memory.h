// A scan needs much memory, and the program must not be the one to go short.
#pragma once

#include <cstdint>

namespace libstat::scan {

// What the machine and our control groups can still give.
uint64_t spare_memory_bytes();

// If memory runs out even so, the kernel kills this process first.
void volunteer_for_oom_kill();

}  // namespace libstat::scan
