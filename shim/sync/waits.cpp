#include "shim/sync/waits.h"

#include <algorithm>
#include <utility>

#include "shim/sync/wait_sites.h"
#include "shim/timeline/timeline.h"

namespace libstat {
namespace {

bool has_flag(const WaitCall& call, format::WaitFlag flag) {
  return (call.flags & flag) != 0;
}

bool has_first_try(SyncKind kind) {
  return is_lock(kind) || kind == SyncKind::semaphore;
}

void set_updating(Thread& thread, bool is_updating) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  thread.sync.is_updating = is_updating;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

void open_wait(Thread& thread, const OpenWait& prepared) {
  OpenWait& wait = thread.sync.wait = prepared;
  const WaitCall& call = wait.call;
  format::ThreadLocksRecord* shown = locks_record(thread);
  wait.start_ns = now_ns();
  if (wait.lock != nullptr && is_lock(call.kind))
    wait.queue = join_queue(call.address, *wait.lock, wait.start_ns);
  const uintptr_t listed_address = wait.lock == nullptr ? 0 : wait.lock->address;
  if (shown != nullptr) {
    shown->wait = {0,          call.address,  listed_address, call.site.return_address, call.mutex, call.kind,
                   call.flags, wait.frame_id, call.owner_tid};
    store(shown->wait.since_ns, wait.start_ns);
  }
  if (has_flag(call, format::kJoin)) return;
  thread.record->waiting_kind = call.kind;
  thread.record->waiting_address = listed_address;
  store(thread.record->waiting_since_ns, wait.start_ns);
}

// Returns the wait, with no start if there was none. `is_in_hook` if the stack is still that of the wait.
OpenWait close_wait(Thread& thread, WaitEnd end, bool is_in_hook) {
  OpenWait wait = thread.sync.wait;
  if (wait.start_ns == 0) return wait;
  const uint64_t end_ns = std::max(now_ns(), wait.start_ns);
  const uint64_t wait_ns = end_ns - wait.start_ns;
  thread.sync.wait.start_ns = 0;
  if (wait.queue != nullptr) leave_queue(*std::exchange(wait.queue, nullptr), end, end_ns);
  if (auto* shown = load(thread.sync.record); shown != nullptr) store(shown->wait.since_ns, 0);
  if (has_flag(wait.call, format::kJoin)) return wait;

  format::SyncCounters& counters = counters_of(*thread.record, wait.call.kind);
  store(thread.record->waiting_since_ns, 0);
  keep_order();
  counters.wait_ns += wait_ns;
  counters.max_wait_ns = std::max(counters.max_wait_ns, wait_ns);
  // The hold is listed first, so that no sample is taken along with the stack.
  if (end != WaitEnd::gave_up && is_lock(wait.call.kind))
    add_hold(thread, wait.call.address | (end == WaitEnd::took_shared ? format::Hold::kShared : 0),
             wait.call.site);
  if (wait.lock == nullptr) return wait;
  if (is_in_hook && is_lock(wait.call.kind) && has_flag(wait.call, format::kRememberedStack) &&
      wait_ns >= kNotableWaitNs) {
    wait.frame_id = stack_at(thread, wait.call.site, true).frame_id;
  }
  charge_waiter(thread, *wait.lock, wait.frame_id, wait_ns);
  return wait;
}

OpenWait prepare_wait(Thread& thread, const WaitCall& call) {
  OpenWait wait{call, has_flag(call, format::kJoin) ? nullptr : find_or_add_lock(thread, call), nullptr, 0,
                0};
  // A thread that holds another lock may be closing a ring, and then its stack must be right.
  const bool may_deadlock =
      thread.sync.held_lock_count != 0 && (is_lock(call.kind) || has_flag(call, format::kJoin));
  const CallStack stack = stack_at(thread, call.site, may_deadlock);
  wait.frame_id = stack.frame_id;
  if (stack.is_remembered) wait.call.flags |= format::kRememberedStack;
  return wait;
}

// A runtime sleeps on a futex or a condition variable of its own, as part of the wait that is being timed.
bool is_part_of(const OpenWait& outer, const WaitCall& call) {
  return outer.start_ns != 0 && has_flag(outer.call, format::kInOpenMp) && !is_lock(call.kind) &&
         !has_flag(call, format::kInOpenMp);
}

// False if the thread has left the wait by a jump that no hook saw.
bool is_below(const WaitCall& call, const WaitCall& outer) {
  return call.site.stack_pointer < outer.site.stack_pointer || !is_on_own_stack(call.site.stack_pointer);
}

}  // namespace

void Wait::begin() {
  const WaitCall& call = call_;
  if (!is_lock(call.kind)) timeline::before_idling();
  Thread* thread = program_thread();
  if (thread == nullptr) return;
  record_ = thread->record;
  const bool is_apart = !thread->sync.is_updating && !is_part_of(thread->sync.wait, call);
  if (is_apart) {
    set_updating(*thread, true);
    has_interrupted_ = thread->sync.wait.start_ns != 0;
    if (has_interrupted_) thread->sync.interrupted_wait = close_wait(*thread, WaitEnd::gave_up, false);
  }
  const OpenWait wait = is_apart ? prepare_wait(*thread, call) : OpenWait{};
  if (call.mutex != 0) {
    // libc lets go of the mutex inside the wait, where no hook sees it. It is in fact still held.
    const Release release(call.mutex);
    has_left_mutex_ = release.was_held();
    thread->sync.held_lock_count++;
    release.finish(call.site, has_left_mutex_);
    if (thread->record != record_) return;
    thread->sync.held_lock_count--;
  }
  if (!is_apart || thread->record != record_) return;
  open_wait(*thread, wait);
  is_open_ = true;
  set_updating(*thread, false);
}

void Wait::finish(bool completed) {
  Thread* thread = program_thread();
  // The record differs if a signal handler forked during the wait, and this is the child.
  if (thread == nullptr || thread->record != record_) return;
  const bool is_shared = has_flag(call_, format::kForReading);
  bool is_listed = false;
  if (is_open_) {
    set_updating(*thread, true);
    is_listed = thread->sync.wait.start_ns != 0;
    close_wait(*thread,
               !completed  ? WaitEnd::gave_up
               : is_shared ? WaitEnd::took_shared
                           : WaitEnd::took,
               true);
    OpenWait& outer = thread->sync.interrupted_wait;
    if (has_interrupted_ && std::exchange(outer.start_ns, 0) != 0 && is_below(call_, outer.call))
      open_wait(*thread, outer);
    set_updating(*thread, false);
  }
  if (completed && is_lock(call_.kind) && !is_listed)
    add_hold(*thread, call_.address | (is_shared ? format::Hold::kShared : 0), call_.site);
  if (has_left_mutex_) add_hold(*thread, call_.mutex, call_.site);
  if (completed && !has_flag(call_, format::kJoin)) {
    counters_of(*thread->record, call_.kind).count++;
    keep_order();
    if (has_first_try(call_.kind)) counters_of(*thread->record, call_.kind).contended_count++;
  }
  if (!is_lock(call_.kind)) timeline::after_idling();
}

void abandon_wait(Thread& thread) {
  if (current_thread() != &thread) return;
  set_updating(thread, true);
  if (thread.sync.wait.start_ns != 0) with_stack_room([&] { close_wait(thread, WaitEnd::gave_up, false); });
  set_updating(thread, false);
}

}  // namespace libstat
