// The chances that hooks offer to sample the process. schedule.h decides which are taken.
#pragma once

#include "shim/trace/thread.h"

namespace libstat::timeline {

void start(uint64_t now_ns);

// The thread is busy, and has read the clock anyway.
void offer(Work& work);
// RSS may be at a top: memory is about to be given back. `bytes` is 0 for small blocks.
void offer_before_release(Work& work, size_t bytes);

void offer_after_child(Work& work);

// The thread is about to wait, perhaps for long, so what it holds now must show for that time.
void before_idling();
// It has woken. A sample stands for the time before it, so one is best taken before RSS grows again.
void after_idling();
// As of the last sample, much of the heap was untouched, so that a plain read may raise RSS.
inline constinit bool has_buffer_to_fill = false;

// The image may be about to end, or to lose sight of /proc.
void offer_farewell(Thread& thread);
// The same, but cheap for a fork that was made only to call exec.
void offer_before_exec(Thread& thread);
void sample_at_exit(Thread& thread);

}  // namespace libstat::timeline
