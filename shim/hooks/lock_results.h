// What the calls that take locks accept and return.
#pragma once

#include <threads.h>

#include "shim/platform/kernel.h"

namespace libstat {

// A robust mutex whose owner died is still acquired.
inline bool is_acquired(int error) {
  return error == 0 || error == EOWNERDEAD;
}

inline bool is_valid_clock(clockid_t clock) {
  return clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC;
}

// glibc reads and rejects a bad deadline before it looks at a read-write lock or a semaphore, so a try must
// not succeed in its place.
inline bool is_valid_deadline(clockid_t clock, const timespec* deadline) {
  return is_valid_clock(clock) && deadline != nullptr && deadline->tv_nsec >= 0 &&
         deadline->tv_nsec < static_cast<long>(kSecond);
}

// C11 has result codes of its own, over the same objects.
inline int from_c11(int result) {
  return result == thrd_success    ? 0
         : result == thrd_timedout ? ETIMEDOUT
         : result == thrd_busy     ? EBUSY
                                   : EINVAL;
}

inline int to_c11(int error) {
  return error == 0           ? thrd_success
         : error == ETIMEDOUT ? thrd_timedout
         : error == EBUSY     ? thrd_busy
                              : thrd_error;
}

}  // namespace libstat

// Older code has variables called mtx_lock and the like. This is LIBSTAT_COMMON_WORD for C11's two versions.
#define LIBSTAT_C11_NAME(name) \
  asm(".symver " #name ", " #name "@GLIBC_2.28\n.symver " #name ", " #name "@GLIBC_2.34, remove")
