// When to take a sample, and keeping the samples few. With no thread or timer of our own, samples are
// taken only from the program's own calls.
#pragma once

#include "shim/trace/thread.h"

namespace libstat::timeline {

void start(uint64_t now_ns);

// Hooks only offer the chance to look at the process. The schedule decides.
// The thread is busy, and has read the clock anyway.
void offer(Work& work);
// RSS may be at a top: memory is about to be given back. `bytes` is 0 for small blocks.
void offer_before_release(Work& work, size_t bytes);

// Whether sample_if_due() is worth the cost of a Work.
bool may_be_due();
void sample_if_due(Work& work);

// After the heap has grown.
void sample_if_grown(Work& work);

// RSS may be at a top: memory is about to be given back, or the thread is about to sleep.
void sample_if_higher(Work& work, size_t releasing_bytes);

// The thread is about to wait, perhaps for long, so what it holds now must show for that time.
void before_idling();
// It has woken. A sample stands for the time before it, so one is best taken before RSS grows again.
void after_idling();
// The same for a process of a tree, on a stack with room.
void after_reading();
// As of the last sample.
inline constinit bool has_buffer_to_fill = false;

// A tree's RSS is summed from each process's next sample, so that should come before this one changes.
void sample_after_child(Work& work);

// The image may be about to end.
void sample_last(Work& work);
// The same, but cheap for a fork that was made only to call exec.
void sample_before_exec(Work& work);

}  // namespace libstat::timeline
