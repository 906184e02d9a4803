// The code behind the waits for some locks, and the places where locks were made.
#pragma once

#include <span>

#include "reporter/symbols/locks.h"

namespace libstat {

struct WaitingThread {
  int32_t tid = 0;
  std::string name;
  uint64_t count = 0;
  double seconds = 0;
};

struct BlamedCode {
  Stack stack;  // empty if none was taken
  uint64_t count = 0;
  double seconds = 0;
  std::vector<WaitingThread> threads;  // of a waiter, longest wait first
};

// Each list has its longest wait first.
struct Blame {
  std::vector<BlamedCode> waiters, holders;
  double unknown_holder_seconds = 0;
};

// Locks of one process, and their sums.
struct LockGroup {
  std::string name;
  const Process* process = nullptr;
  std::vector<const Lock*> locks;
  uint64_t wait_count = 0;
  double wait_seconds = 0;
  double max_wait_seconds = 0;

  void add(const Lock& lock);
};

LockGroup group_of(const RankedLock& ranked, Symbolizer& symbolizer);

// Merged by call site, each keeps the callers of its longest part.
enum class BlameBy { stack, call_site };
Blame find_blame(const LockGroup& group, Symbolizer& symbolizer, BlameBy by);

// The places that made several of the locks, longest wait first. A place is a static object, or a call that
// initialised them. Locks with neither, such as std::mutex on the heap, go by the code that waited most.
std::vector<LockGroup> rank_places(std::span<const RankedLock> locks, Symbolizer& symbolizer);

}  // namespace libstat
