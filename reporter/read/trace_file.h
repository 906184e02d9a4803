#pragma once

#include <string>

#include "reporter/read/trace.h"

namespace libstat {

// Takes a regular file or a pipe. Throws Error if it is no trace.
Trace read_trace_file(const std::string& path);

}  // namespace libstat
