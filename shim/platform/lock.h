// A lock that gives up. Its holder may be stopped by a collector's signal, or be the very thread that a
// signal handler has interrupted, and then the program must still go on.
#pragma once

#include <cstdint>

#include "shim/platform/kernel.h"

namespace libstat {

class Lock {
 public:
  [[nodiscard]] bool acquire(uint64_t patience_ns);
  void release();
  [[nodiscard]] bool is_held_by_caller() const { return holder_ == __builtin_thread_pointer(); }
  // In a fork's child: what a lock that was held protects may be half changed.
  bool reset_and_tell_if_held() {
    const bool held = state_ != kFree;
    *this = {};
    return held;
  }

 private:
  enum State : uint32_t { kFree, kHeld, kAwaited };
  bool wait(uint64_t patience_ns);

  State state_ = kFree;
  uint64_t waited_ns_ = 0;  // in vain, for the present holder
  const void* holder_ = nullptr;
};

inline constexpr uint64_t kLongPatienceNs = 2 * kSecond;

class Holding {
 public:
  explicit Holding(Lock& lock, uint64_t patience_ns = kLongPatienceNs)
      : lock_(lock.acquire(patience_ns) ? &lock : nullptr) {}
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;
  ~Holding() {
    if (lock_ != nullptr) lock_->release();
  }
  explicit operator bool() const { return lock_ != nullptr; }

 private:
  Lock* lock_;
};

}  // namespace libstat
