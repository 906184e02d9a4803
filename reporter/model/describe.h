// The steps that turn one recorded image into a Process, in the order that they must run.
#pragma once

#include "reporter/model/lifetime.h"

namespace libstat {

struct Evidence {
  const Image& image;
  const Lifetime& lifetime;
  uint64_t run_start_ns;

  [[nodiscard]] uint64_t within_life(uint64_t time_ns) const {
    return std::clamp(time_ns, lifetime.start_ns, lifetime.end_ns);
  }
  [[nodiscard]] double seconds_at(uint64_t time_ns) const {
    return static_cast<double>(within_life(time_ns) - run_start_ns) / 1e9;
  }
  [[nodiscard]] bool has_flag(format::ProcessFlag flag) const { return (image.process.flags & flag) != 0; }
  // How long the thread has been in a wait that has not ended.
  [[nodiscard]] uint64_t open_wait_ns(const format::ThreadRecord& thread) const {
    return thread.waiting_since_ns == 0 || thread.end_ns != 0
               ? 0
               : lifetime.end_ns - within_life(thread.waiting_since_ns);
  }
};

// Heap figures stay null if the heap was not observed, and the later steps follow that.
void describe_heap(const Evidence& evidence, Process& process);
void describe_threads(const Evidence& evidence, Process& process);
void describe_phases(const Evidence& evidence, Process& process);
void describe_timeline(const Evidence& evidence, Process& process);
void describe_stacks(const Evidence& evidence, Process& process);

format::Tally allocated_by(const format::ThreadRecord& thread);

}  // namespace libstat
