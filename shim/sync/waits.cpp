#include "shim/sync/waits.h"

#include <algorithm>

#include "shim/platform/flat_map.h"
#include "shim/stacks/frames.h"
#include "shim/timeline/timeline.h"

namespace libstat {
namespace {

using format::LockRecord;

// Fixed and only ever added to, so that waiters need no lock of ours to find their record.
constexpr size_t kSlotCount = 16384;
// Programs make condition variables by the million, and they must not crowd out the locks.
constexpr uint32_t kMaxLocks = 8192, kMaxIdleObjects = 2048;
// A shorter wait is not worth a stack of its own.
constexpr uint64_t kNotableWaitNs = 50 * kMicrosecond;

LIBSTAT_BUFFER LockRecord* lock_slots[kSlotCount];
uint32_t lock_count, idle_object_count;

bool has_first_try(SyncKind kind) {
  return kind != SyncKind::condition && kind != SyncKind::barrier && kind != SyncKind::futex;
}

bool is_idling(SyncKind kind) {
  return kind == SyncKind::semaphore || !has_first_try(kind);
}

// The object's slot, or the empty one where it would go.
LockRecord*& slot_of(SyncKind kind, uintptr_t address) {
  for (size_t at = hash_with(address, static_cast<uint64_t>(kind) << 60);; at++) {
    LockRecord*& slot = lock_slots[at % kSlotCount];
    const LockRecord* record = load(slot);
    if (record == nullptr || (record->address == address && record->kind == kind)) return slot;
  }
}

LockRecord* find_lock(SyncKind kind, uintptr_t address) {
  LockRecord* record = load(slot_of(kind, address));
  return record != nullptr && record->address == address && record->kind == kind ? record : nullptr;
}

[[gnu::noinline]] LockRecord* add_lock(Thread& thread, SyncKind kind, uintptr_t address) {
  uint32_t& count = is_idling(kind) ? idle_object_count : lock_count;
  if (load(count) >= (is_idling(kind) ? kMaxIdleObjects : kMaxLocks)) address = 0;
  if (LockRecord* known = find_lock(kind, address); known != nullptr) return known;
  Work work(thread);
  auto* record = trace::add<LockRecord>();
  if (record == nullptr) return nullptr;
  record->kind = kind;
  record->address = address;
  for (LockRecord** slot = &slot_of(kind, address); !replace(*slot, nullptr, record);
       slot = &slot_of(kind, address)) {
    if (LockRecord* rival = find_lock(kind, address); rival != nullptr) return rival;
  }
  const bool is_early = fetch_add(count, 1) < 32;
  if (address != 0 && !work.nested()) {
    // Now, in case the wait never ends.
    record->frame_id = try_capture_stack(work, is_early);
    if (const HoldingStacks holding(5 * kMillisecond); holding) record->location = locate(address);
  }
  trace::commit(*record);
  return record;
}

uint64_t total_wait_ns(const format::ThreadRecord& record) {
  uint64_t total_ns = 0;
  for (const format::SyncCounters& counters : record.sync.kinds) total_ns += counters.wait_ns;
  return total_ns;
}

void count_wait(format::ThreadRecord& record, SyncKind kind, LockRecord* lock, uint64_t wait_ns) {
  format::SyncCounters& counters = counters_of(record, kind);
  store(record.waiting_since_ns, 0);
  keep_order();
  counters.wait_ns += wait_ns;
  counters.max_wait_ns = std::max(counters.max_wait_ns, wait_ns);
  if (lock == nullptr) return;
  fetch_add(lock->wait_count, 1);
  fetch_add(lock->wait_ns, wait_ns);
  raise_to(lock->max_wait_ns, wait_ns);
}

}  // namespace

Wait::Wait(Thread& thread, SyncKind kind, const volatile void* object) : kind_(kind), record_(thread.record) {
  lock_ = find_lock(kind, address_of(object));
  if (lock_ == nullptr) lock_ = add_lock(thread, kind, address_of(object));
  if (is_idling(kind)) {
    timeline::before_idling();
  } else if (timeline::may_be_due() && local.inside == Inside::program) {
    Work work(thread);
    timeline::offer(work);
  }
  record_->waiting_kind = kind;
  record_->waiting_address = lock_ == nullptr ? 0 : lock_->address;
  store(record_->waiting_since_ns, start_ns_ = now_ns());
  earlier_waits_ns_ = total_wait_ns(*record_);
}

void Wait::end(bool completed) const {
  Thread& thread = *local.thread;
  // A signal handler forked during the wait, and this is the child.
  if (thread.record != record_) return;
  // A signal handler that waited meanwhile has counted that time already.
  const uint64_t start_ns = start_ns_ + total_wait_ns(*record_) - earlier_waits_ns_;
  const uint64_t wait_ns = std::max(now_ns(), start_ns) - start_ns;
  count_wait(*record_, kind_, lock_, wait_ns);
  if (completed) {
    counters_of(*record_, kind_).count++;
    keep_order();
    if (has_first_try(kind_)) counters_of(*record_, kind_).contended_count++;
  }
  if (is_idling(kind_)) timeline::after_idling();
  if (lock_ == nullptr || lock_->address == 0 || local.inside != Inside::program) return;
  // The thread now holds the lock, so this had better be rare: only when the longest wait has doubled.
  const uint64_t shown_ns = load(lock_->frame_wait_ns);
  if (wait_ns < std::max(kNotableWaitNs, 2 * shown_ns)) return;
  Work work(thread);
  const uint32_t frame_id = try_capture_stack(work, wait_ns > kMillisecond);
  if (frame_id != 0 && replace(lock_->frame_wait_ns, shown_ns, wait_ns)) store(lock_->frame_id, frame_id);
}

void abandon_wait(Thread& thread) {
  format::ThreadRecord& record = *thread.record;
  if (record.waiting_since_ns == 0) return;
  count_wait(record, record.waiting_kind, find_lock(record.waiting_kind, record.waiting_address),
             std::max(now_ns(), record.waiting_since_ns) - record.waiting_since_ns);
}

void reset_waits_after_fork() {
  if (lock_count + idle_object_count != 0) std::ranges::fill(lock_slots, nullptr);
  lock_count = idle_object_count = 0;
}

}  // namespace libstat
