// The call sites that samples count against: one for each stack and thread. Lock-free.
#pragma once

#include "shim/format/blocks.h"
#include "shim/trace/thread.h"

namespace libstat::sites {

void start_image(uint64_t start_ns);

// The site of the calling thread's stack. 0 if there is no room for it.
uint32_t of_caller(Thread& thread);

// A peak that the thread has reached must be flushed before either, so that sites keep their bytes at it.
void count_allocation(const format::BlockSample& sample, size_t slop_bytes);
void count_free(const format::BlockSample& sample, bool is_short_lived, uint64_t now_ns);

}  // namespace libstat::sites
