// Blocks inherited over a fork count once in a tree: in an ancestor while it keeps them, and otherwise in the
// fork whose line lives longest. A trace does not say which blocks a process freed, only how many bytes, so
// what is shared has a likely value between two bounds.
#pragma once

#include <span>

#include "reporter/model/run.h"

namespace libstat {

struct SharedBytes {
  Number least = 0;   // if every byte freed since the fork was an inherited one
  Number likely = 0;  // if the newest blocks are freed first
  Number most = 0;

  bool operator==(const SharedBytes&) const = default;
};

// From `seconds` on, other processes count this much of what a fork inherited.
struct SharedHeap {
  double seconds = 0;
  SharedBytes bytes;
};

// For each process, in order of time. Empty for one that is not a fork of another in the list.
std::vector<std::vector<SharedHeap>> find_shared_heaps(std::span<const Process> processes);

// From the process's start to that point of its timeline.
Number freed_bytes_by(const Process& process, const TimelinePoint& point);

}  // namespace libstat
