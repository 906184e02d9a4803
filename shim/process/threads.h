// Giving each thread its state and its record, and taking them back.
#pragma once

#include "shim/trace/thread.h"

namespace libstat::threads {

// For the calling thread, as the first of its image. False if there is no memory.
bool start_first();
// True in a fork's child until start_first().
bool were_wiped();
// For where the kernel does not wipe on fork, as under some emulators.
void wipe();

// For a thread that was started behind our back, by libc or an RTLD_DEEPBIND plugin.
void adopt();

// Around pthread_create. The new thread calls enter() before the program's routine.
struct Reservation {
  Thread* thread;  // null if there is no memory
  uint32_t running_count;
};
Reservation reserve(Thread& creator);
void settle(const Reservation& reservation, bool created);
void enter(Thread& thread);

// Every thread's balance, flushed or not.
struct Balance {
  int64_t live_bytes, slop_bytes;
};
Balance sum_balances();

}  // namespace libstat::threads
