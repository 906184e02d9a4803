// The one entry that stands for all the ended processes that were folded together.
#pragma once

#include "reporter/model/run.h"
#include "reporter/read/trace.h"

namespace libstat {

// Empty if none was. Its heap and its RSS leave out what those processes shared with others.
std::optional<Process> describe_folded(const Trace& trace, uint64_t run_start_ns, uint64_t run_end_ns);

}  // namespace libstat
