// What glibc's locks say of themselves (bits/struct_mutex.h, bits/struct_rwlock.h and nptl/pthreadP.h).
// The shim only reads these fields, and trusts them only where has_glibc_layout() holds.
#pragma once

#include <pthread.h>

#include "shim/platform/atomic.h"

namespace libstat::glibc {

struct [[gnu::may_alias]] Mutex {
  // In `kind`.
  static constexpr int kTypeBits = 3, kErrorCheck = 2;
  static constexpr int kRobust = 16, kPriorityInherit = 32, kPriorityProtect = 64, kProcessShared = 128;

  int lock;
  unsigned count;
  int owner;
  unsigned user_count;
  int kind;

  [[nodiscard]] bool is_locked() const {
    // The rest of the word holds a priority ceiling, or flags of the kernel's.
    constexpr int kBelowCeiling = 0x7'ffff, kTidBits = 0x3fff'ffff;
    return (load(lock) & ((load(kind) & kPriorityProtect) != 0 ? kBelowCeiling : kTidBits)) != 0;
  }
};

struct [[gnu::may_alias]] ReadWriteLock {
  static constexpr unsigned kPreferWriters = 2;  // PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP

  // The static initializers fix its place.
  unsigned before_flags[12];
  unsigned flags;
};

inline const Mutex& fields_of(const pthread_mutex_t* mutex) {
  return *reinterpret_cast<const Mutex*>(mutex);
}

inline const ReadWriteLock& fields_of(const pthread_rwlock_t* lock) {
  return *reinterpret_cast<const ReadWriteLock*>(lock);
}

// Takes a mutex of our own, and sees whether libc leaves it as expected.
inline bool has_glibc_layout(int (*try_lock)(pthread_mutex_t*), int tid) {
  pthread_mutex_t mutex{};
  const Mutex& fields = fields_of(&mutex);
  return try_lock(&mutex) == 0 && fields.lock == 1 && fields.owner == tid && fields.user_count == 1 &&
         fields.kind == 0;
}

}  // namespace libstat::glibc
