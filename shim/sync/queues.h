// The locks that threads are waiting for at this moment. Every unlock looks here, so a lock has one place.
#pragma once

#include "shim/platform/per_image.h"
#include "shim/sync/sync_state.h"
#include "shim/sync/wait_debt.h"

namespace libstat {

struct WaitQueue {
  WaitDebt debt;
  uintptr_t address;
  KnownLock* lock;
  // The last to let go, which answers for the time until the next waiter has woken. Null if unknown.
  format::WaitSiteRecord* last_holder;
};

struct WaitQueues {
  static constexpr unsigned kIndexBits = 10;

  WaitQueue& of(uintptr_t address) {
    constexpr uint32_t kGoldenRatio = 0x9e37'79b1;
    return all[static_cast<uint32_t>(address) * kGoldenRatio >> (32 - kIndexBits)];
  }

  WaitQueue all[1 << kIndexBits];
};

// Null until a lock has been contended.
[[gnu::visibility("hidden")]] extern WaitQueues* wait_queues;

// Null unless the lock's holder owes something.
inline WaitQueue* indebted_queue(uintptr_t address) {
  WaitQueues* queues = load(wait_queues);
  if (queues == nullptr) return nullptr;
  WaitQueue& queue = queues->of(address);
  return !queue.debt.is_clear() && queue.address == address ? &queue : nullptr;
}

// Null if the waiters of another lock have its place. The holder then stays unknown.
WaitQueue* join_queue(uintptr_t address, KnownLock& lock, uint64_t now_ns);

enum class WaitEnd : uint8_t { gave_up, took_shared, took };
void leave_queue(WaitQueue& queue, WaitEnd end, uint64_t now_ns);

}  // namespace libstat
