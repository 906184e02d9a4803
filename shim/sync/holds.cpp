#include "shim/sync/holds.h"

#include <pthread.h>

#include <span>

#include "shim/platform/arena.h"
#include "shim/platform/elf.h"
#include "shim/sync/wait_sites.h"

namespace libstat {
namespace {

using format::Hold;

// Keeps the search for a lock's holder short.
constexpr size_t kMostThreadsSearched = 256;

// A thread may hold more locks than it can list. An entry of 0 among these stands for one of those.
std::span<Hold> listed_holds(const SyncState& state) {
  format::ThreadLocksRecord* record = load(state.record);
  if (record == nullptr) return {};
  return {record->holds, std::min<size_t>(load(state.held_lock_count), format::kMaxHolds)};
}

// The latest, or null.
Hold* find_hold(const SyncState& state, uintptr_t address) {
  const std::span<Hold> holds = listed_holds(state);
  const auto found = std::find_if(holds.rbegin(), holds.rend(), [=](const Hold& hold) {
    return (hold.address & ~Hold::kShared) == address;
  });
  return found == holds.rend() ? nullptr : &*found;
}

void remove_hold(SyncState& state, Hold& hold) {
  const uint32_t count = load(state.held_lock_count);
  const std::span<Hold> holds = listed_holds(state);
  if (holds.empty()) return;
  hold = holds.back();
  holds.back().address = 0;
  store(state.held_lock_count, count - 1);
}

// False if the thread has listed all that it holds.
bool remove_unlisted_hold(SyncState& state) {
  if (state.held_lock_count > listed_holds(state).size()) {
    state.held_lock_count--;
    return true;
  }
  Hold* gap = find_hold(state, 0);
  if (gap != nullptr) remove_hold(state, *gap);
  return gap != nullptr;
}

}  // namespace

format::ThreadLocksRecord* locks_record(Thread& thread) {
  SyncState& state = thread.sync;
  format::ThreadLocksRecord* record = load(state.ready_record);
  if (record != nullptr) return record;
  if ((record = load(state.record)) == nullptr) {
    const Work work(thread);
    record = trace::add<format::ThreadLocksRecord>();
    if (record == nullptr && (record = arena::make<format::ThreadLocksRecord>()) == nullptr) return nullptr;
    trace::commit(*record);
    store(state.record, record);
  }
  record->tid = thread.record->tid;
  record->pthread_id = address_of(reinterpret_cast<void*>(pthread_self()));
  store(state.ready_record, record);
  while (Hold* released = find_hold(state, Hold::kReleased)) remove_hold(state, *released);
  return record;
}

void start_waits(Thread& thread) {
  // A thread that ended with a lock leaves its record behind, to explain the hang that may follow.
  format::ThreadLocksRecord* record = thread.sync.held_lock_count == 0 ? thread.sync.record : nullptr;
  thread.sync = {};
  thread.sync.record = record;
  // A later thread needs its record at once: one that joins it knows only its pthread_t.
  if (thread.next == nullptr || (record = locks_record(thread)) == nullptr) return;
  const LoadedObject maker = LoadedObject::containing(reinterpret_cast<const void*>(thread.life.routine));
  if (maker && maker.bias() != watched_open_mp_bias && maker.symbol(kOpenMpSymbol) != nullptr)
    record->is_in_unwatched_open_mp = 1;
}

bool is_held_here(uintptr_t address) {
  const Hold* hold = find_hold(local.thread->sync, address & ~Hold::kShared);
  return hold != nullptr && hold->address == address;
}

void add_hold(Thread& thread, uintptr_t address, CallSite site) {
  format::ThreadLocksRecord* record = locks_record(thread);
  const uint32_t index = load(thread.sync.held_lock_count);
  if (record != nullptr && index < format::kMaxHolds) {
    list_hold(thread.sync, *record, index, address, site);
  } else {
    thread.sync.held_lock_count++;
  }
}

void note_taken_slowly(SyncKind kind, uintptr_t address, CallSite site) {
  Thread* thread = program_thread();
  if (thread == nullptr) return;
  counters_of(*thread->record, kind).count++;
  add_hold(*thread, address, site);
}

Release::Release(uintptr_t address) : address_(address) {
  Thread* thread = program_thread();
  if (thread == nullptr) return;
  record_ = thread->record;
  locks_record(*thread);
  SyncState& state = thread->sync;
  uint64_t since_ns = 0;
  if (Hold* hold = find_hold(state, address); hold != nullptr) {
    was_held_ = true;
    taken_ = {hold->return_address, hold->stack_pointer};
    if ((hold->address & Hold::kShared) != 0) since_ns = hold->since_ns;
    remove_hold(state, *hold);
    // A recursive lock is charged to the outermost of its holders.
    if (find_hold(state, address) != nullptr) return;
  } else if (was_held_ = remove_unlisted_hold(state); !was_held_) {
    find_other_holder(address);
  }
  queue_ = indebted_queue(address);
  if (queue_ == nullptr) return;
  lock_ = load(queue_->lock);
  wait_ns_ = queue_->debt.claim(now_ns(), since_ns);
  store(queue_->last_holder, nullptr);
}

// Some programs use a mutex as a semaphore, and let go of it on another thread than took it.
void Release::find_other_holder(uintptr_t address) {
  Thread* other = load(all_threads);
  for (size_t count = 0; other != nullptr && count < kMostThreadsSearched; other = other->next, count++) {
    other_hold_ = find_hold(other->sync, address);
    if (other_hold_ == nullptr) continue;
    other_ = other;
    return;
  }
}

void Release::finish(CallSite site, bool has_let_go) const {
  if (queue_ == nullptr && other_ == nullptr) return;
  Thread* thread = program_thread();
  // The record differs if a signal handler forked meanwhile, and this is the child.
  if (thread == nullptr || thread->record != record_ || !has_let_go) return;
  if (other_ != nullptr && (other_hold_->address & ~Hold::kShared) == address_) {
    store(other_hold_->address, Hold::kReleased);
    store(other_->sync.ready_record, nullptr);
    if (auto* record = locks_record(*thread); record != nullptr) record->handed_over = address_;
  }
  if (queue_ == nullptr) return;
  with_stack_room(
      [&] { store(queue_->last_holder, charge_holder(*thread, *lock_, taken_, site, wait_ns_)); });
}

void forget_hold(uintptr_t address) {
  SyncState& state = local.thread->sync;
  if (state.held_lock_count == 0 || program_thread() == nullptr) return;
  if (Hold* hold = find_hold(state, address); hold != nullptr) remove_hold(state, *hold);
}

}  // namespace libstat
