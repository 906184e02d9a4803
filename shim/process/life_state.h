#pragma once

#include <cstddef>

namespace libstat {

struct Thread;

// How a thread starts and ends.
struct LifeState {
  Thread* next_ended;
  unsigned long id;  // its pthread_t
  void* (*routine)(void*);
  void* argument;
  size_t stack_bytes;
};

}  // namespace libstat
