// Turns an image's lock records into its locks, and its open waits into its hang.
#pragma once

#include <map>

#include "reporter/model/describe.h"
#include "reporter/model/stack_index.h"

namespace libstat {

// The locks of a process, by the kind and address that records name them with.
class LockIndex {
 public:
  explicit LockIndex(std::vector<Lock>& locks) : locks_(locks) {}
  // Each adds the lock if it is new.
  size_t index_of(format::SyncKind kind, uint64_t address);
  Lock& find(format::SyncKind kind, uint64_t address) { return locks_[index_of(kind, address)]; }

 private:
  std::vector<Lock>& locks_;
  std::map<std::pair<format::SyncKind, uint64_t>, size_t> indexes_;
};

// After describe_threads().
void describe_locks(const Evidence& evidence, const StackIndex& index, Process& process);
Hang find_hang(const Evidence& evidence, const StackIndex& index, LockIndex& locks, Process& process);

// The stack that is `address` called from `caller`.
StackId add_frame(Stacks& stacks, const Address& address, StackId caller);

}  // namespace libstat
