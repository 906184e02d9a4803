// What the threads of a process were waiting for when it was last seen, and which of them never will get it.
#pragma once

#include <array>

#include "reporter/model/stacks.h"

namespace libstat {

// A thread that stands in another's way: it holds the lock, or is being joined.
struct Blocker {
  int32_t tid = 0;
  std::string name;  // empty if the thread is not one of the process's
  bool has_exited = false;
  StackId taken_at{};  // the one frame that took the lock
};

struct BlockedThread {
  int32_t tid = 0;
  std::string name;
  std::optional<size_t> lock;  // index into Stacks::locks; empty for a join
  uint64_t address = 0;
  double since_seconds = 0;
  std::optional<double> seconds;  // empty if nothing saw when the process died
  bool has_deadline = false;
  StackId stack;
  bool is_stack_remembered = false;  // from an earlier call at the same place and depth
  std::vector<Blocker> blockers;     // for a condition variable, the holder of its mutex
};

enum class DeadlockCause { ring, self, owner_exited };
inline constexpr std::array kDeadlockCauseNames = {"ring", "self", "owner_exited"};

struct Deadlock {
  DeadlockCause cause{};
  // Indexes into Hang::blocked. In a ring each waits for the next, and the last for the first.
  std::vector<size_t> threads;
};

struct Hang {
  std::vector<BlockedThread> blocked;
  std::vector<Deadlock> deadlocks;  // no thread is in two
};

// `waits_for` has the nodes that each node waits for. Returns rings that share no node, and at least one if
// there is any.
std::vector<std::vector<size_t>> find_rings(const std::vector<std::vector<size_t>>& waits_for);

}  // namespace libstat
