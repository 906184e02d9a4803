// A process in a container has one pid there, which the trace holds, and another one here.
#pragma once

#include "reporter/read/live.h"

namespace libstat {

// The same process under the pid that it has in our namespace. Empty if it cannot be seen from here.
std::optional<ProcessIdentity> seen_from_here(const ProcessIdentity& identity);

// The id by which the process or thread of a /proc directory knows itself. 0 if the kernel does not say.
int32_t innermost_id(const std::string& directory);

}  // namespace libstat
