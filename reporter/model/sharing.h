// Blocks inherited over a fork count once in a tree: in the parent while it lives, then in the fork that
// lives longest.
#pragma once

#include <span>

#include "reporter/model/run.h"

namespace libstat {

// From `seconds` on, another process counts at most this many of a fork's inherited bytes.
struct SharedHeap {
  double seconds;
  Number bytes;
};

// For each process, in order of time. Empty for one that shares nothing.
std::vector<std::vector<SharedHeap>> find_shared_heaps(std::span<const Process> processes);

}  // namespace libstat
