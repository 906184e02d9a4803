#pragma once

#include <string>

#include "reporter/read/trace.h"

namespace libstat {

struct TraceFile {
  Trace trace;
  bool in_use = false;  // a program was recording into it when the reading began
};

// Takes a regular file or a pipe. Throws Error if it is no trace.
TraceFile read_trace_file(const std::string& path);

}  // namespace libstat
