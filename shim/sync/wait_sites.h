// The records that waits are counted in: one for each lock, and one for each stack that waited or held it.
#pragma once

#include "shim/trace/thread.h"

namespace libstat {

// A wait for one of these is contention, and has a holder to blame. Any other is idleness.
constexpr bool is_lock(SyncKind kind) {
  return kind == SyncKind::mutex || kind == SyncKind::rwlock || kind == SyncKind::spinlock;
}

// A wait of this length can afford a stack of its own.
inline constexpr uint64_t kNotableWaitNs = 50 * kMicrosecond;

struct KnownLock {
  format::LockRecord* record;
  SyncKind kind;
  uintptr_t address;  // as the record has it
};

// Null for want of memory.
KnownLock* find_or_add_lock(Thread& thread, const WaitCall& call);

struct CallStack {
  uint32_t frame_id;
  bool is_remembered;
};

// The calling thread's stack. Over its budget, and unless `must_be_fresh`, the thread reuses the last that it
// took at this call site and depth.
CallStack stack_at(Thread& thread, CallSite site, bool must_be_fresh);

void charge_waiter(Thread& thread, const KnownLock& lock, uint32_t frame_id, uint64_t wait_ns);

// For a thread that took the lock at `taken` and has let go of it at `released`. Null if there is no room.
format::WaitSiteRecord* charge_holder(Thread& thread, const KnownLock& lock, CallSite taken,
                                      CallSite released, uint64_t wait_ns);

}  // namespace libstat
