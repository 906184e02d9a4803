// The locks that each thread holds. They are listed in the trace, where the reporter looks for deadlocks.
#pragma once

#include "shim/platform/pages.h"
#include "shim/sync/queues.h"
#include "shim/trace/thread.h"

namespace libstat {

inline format::SyncCounters& counters_of(format::ThreadRecord& record, SyncKind kind) {
  return record.sync.kinds[static_cast<size_t>(kind)];
}

// Sets the thread's record up if need be. Null for want of memory.
format::ThreadLocksRecord* locks_record(Thread& thread);

// Every OpenMP runtime defines this.
inline constexpr const char* kOpenMpSymbol = "GOMP_barrier";
// Of the runtime whose calls reach the hooks, or 0.
inline constinit uintptr_t watched_open_mp_bias = 0;

// For a thread that starts. It may have been handed the state of one that ended.
void start_waits(Thread& thread);

// Whether the calling thread is listed as holding it. `address` has Hold::kShared set for a reader.
bool is_held_here(uintptr_t address);

// The count comes first, so that a signal handler takes the next entry.
[[gnu::always_inline]] inline void list_hold(SyncState& state, format::ThreadLocksRecord& record,
                                             size_t index, uintptr_t address, CallSite site,
                                             bool may_be_shared = true) {
  format::Hold& hold = record.holds[index];
  state.held_lock_count = static_cast<uint32_t>(index + 1);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  hold.return_address = site.return_address;
  hold.stack_pointer = site.stack_pointer;
  if (may_be_shared && (address & format::Hold::kShared) != 0)
    hold.since_ns = indebted_queue(address - format::Hold::kShared) != nullptr ? now_ns() : 0;
  hold.address = address;
}

void add_hold(Thread& thread, uintptr_t address, CallSite site);
void note_taken_slowly(SyncKind kind, uintptr_t address, CallSite site);

// Counts and lists a lock that was free.
[[gnu::always_inline]] inline void note_taken(SyncKind kind, uintptr_t address) {
  Thread& thread = *local.thread;
  // Each is loaded once, since a signal handler may fork, which wipes them.
  trace::ThreadSlot* slot = load(thread.slot);
  format::ThreadLocksRecord* record = load(thread.sync.ready_record);
  const uint32_t index = load(thread.sync.held_lock_count);
  if (record == nullptr || index >= format::kMaxHolds || local.inside != Inside::program ||
      !trace::is_intact(*slot)) [[unlikely]] {
    return note_taken_slowly(kind, address, call_site());
  }
  counters_of(slot->record, kind).count++;
  list_hold(thread.sync, *record, index, address, call_site(), kind == SyncKind::rwlock);
}

// Strikes out the lock that was taken last, if nobody waits for it. False if there is more to do.
[[gnu::always_inline]] inline bool drop_last_hold(uintptr_t address) {
  SyncState& state = local.thread->sync;
  format::ThreadLocksRecord* record = load(state.ready_record);
  const uint32_t last = load(state.held_lock_count) - 1;
  if (record == nullptr || last >= format::kMaxHolds) return false;
  format::Hold& hold = record->holds[last];
  if ((hold.address & ~format::Hold::kShared) != address || indebted_queue(address) != nullptr) return false;
  hold.address = 0;
  store(state.held_lock_count, last);
  return true;
}

// Any release. It is made before the real call, since the lock may be freed as soon as that lets go.
class Release {
 public:
  explicit Release(uintptr_t address);
  [[nodiscard]] bool was_held() const { return was_held_; }
  // Charges the holder with the waits. Best called once the lock is free, since it may take a stack.
  void finish(CallSite site, bool has_let_go = true) const;

 private:
  void find_other_holder(uintptr_t address);

  bool was_held_ = false;
  const format::ThreadRecord* record_ = nullptr;
  CallSite taken_{};
  WaitQueue* queue_ = nullptr;
  KnownLock* lock_ = nullptr;
  uint64_t wait_ns_ = 0;
  // Of another thread, which took the lock.
  Thread* other_ = nullptr;
  format::Hold* other_hold_ = nullptr;
  uintptr_t address_;
};

// `unlock` returns 0 on success.
template <class Unlock>
[[gnu::noinline]] int release_slowly(uintptr_t address, CallSite site, Unlock unlock) {
  const Release release(address);
  const int error = unlock();
  release.finish(site, error == 0);
  return error;
}

template <class Unlock>
[[gnu::always_inline]] inline int release_lock(uintptr_t address, Unlock unlock) {
  return drop_last_hold(address) ? unlock() : release_slowly(address, call_site(), unlock);
}

// For a lock that is made anew or destroyed while the thread holds it.
void forget_hold(uintptr_t address);

}  // namespace libstat
