// Stopping every thread of a running process for a moment. No signal is sent, so its parent sees nothing, and
// the kernel lets it go on if we are killed.
#pragma once

#include <functional>
#include <vector>

#include "reporter/tracing/process_handle.h"
#include "reporter/tracing/registers.h"

namespace libstat {

struct StoppedProcess {
  pid_t pid = 0;
  pid_t tid = 0;  // a thread to reach the memory through: the main one may have ended
  std::vector<Registers> threads;
};

// Calls `work` on the thread that is the tracer. Throws Error, saying why and what to do, if the process
// cannot be stopped or does not last until the work is done.
void while_paused(const ProcessHandle& process, const std::function<void(const StoppedProcess&)>& work);

}  // namespace libstat
