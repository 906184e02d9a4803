// Following a process and its descendants, to hold each as it exits, while its memory is still there.
#pragma once

#include "reporter/tracing/pause.h"

namespace libstat {

// Starts to trace a process of one thread. Throws Error, saying why and what to do, if that is refused.
void seize_with_descendants(pid_t pid);

// Returns once all have ended. `at_exit` is called for each that exits, or dies of a signal other than
// SIGKILL: after that one, the kernel may already be taking its memory away.
void follow_to_exits(const std::function<void(const StoppedProcess&)>& at_exit);

}  // namespace libstat
