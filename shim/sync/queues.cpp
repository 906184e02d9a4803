#include "shim/sync/queues.h"

#include "shim/platform/arena.h"

namespace libstat {

LIBSTAT_PER_IMAGE constinit WaitQueues* wait_queues = nullptr;

WaitQueue* join_queue(uintptr_t address, KnownLock& lock, uint64_t now_ns) {
  if (load(wait_queues) == nullptr) replace(wait_queues, nullptr, arena::make<WaitQueues>());
  WaitQueues* queues = load(wait_queues);
  if (queues == nullptr) return nullptr;
  WaitQueue& queue = queues->of(address);
  if (queue.debt.waiter_count() == 0) {
    if (queue.address != address) queue.debt.claim(now_ns);
    store(queue.last_holder, nullptr);
    store(queue.lock, &lock);
    store(queue.address, address);
  } else if (queue.address != address) {
    return nullptr;
  }
  queue.debt.join(now_ns);
  return &queue;
}

void leave_queue(WaitQueue& queue, WaitEnd end, uint64_t now_ns) {
  queue.debt.leave(now_ns);
  // The debt may still be that of a thread which holds the lock.
  if (end == WaitEnd::gave_up || (end == WaitEnd::took_shared && queue.debt.waiter_count() != 0)) return;
  const uint64_t waking_ns = queue.debt.claim(now_ns);
  if (format::WaitSiteRecord* holder = load(queue.last_holder); holder != nullptr)
    fetch_add(holder->wait_ns, waking_ns);
}

}  // namespace libstat
