#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "shim/format/scan_marks.h"

namespace libstat {

struct Thread;

// How a thread starts and ends.
struct LifeState {
  Thread* newer;
  bool has_ended;    // and nobody has taken its place yet
  unsigned long id;  // its pthread_t

  // From its creator.
  void* (*routine)(void*);
  format::KeptPointer argument;
  size_t stack_bytes;
  bool has_given_stack;  // which lies in memory of the program's
  std::optional<uint64_t> bus_blocked_with;

  uintptr_t mapped_stack_end;  // while it runs on a stack that libc mapped; otherwise 0
};

}  // namespace libstat
