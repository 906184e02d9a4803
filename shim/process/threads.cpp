#include "shim/process/threads.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cstring>

#include "shim/heap/call_timer.h"
#include "shim/heap/sampler.h"
#include "shim/memory/mappings.h"
#include "shim/platform/critical_section.h"
#include "shim/platform/descriptors.h"
#include "shim/platform/own_allocations.h"
#include "shim/platform/pages.h"
#include "shim/platform/per_image.h"
#include "shim/sync/waits.h"
#include "shim/timeline/balance.h"
#include "shim/timeline/thread_usage.h"
#include "shim/timeline/usage.h"
#include "shim/trace/bus_errors.h"
#include "shim/trace/file.h"

namespace libstat::threads {
namespace {

using format::kUnknown;
using format::ThreadRecord;

// Past this many, ended threads hand their records on, so that the trace follows the threads at once.
constexpr uint32_t kMaxKeptThreads = 512;
// glibc keeps a thread's descriptor at the top of its stack, and this is more than that takes.
constexpr size_t kDescriptorBytes = 8 << 10;

// In memory that a fork wipes: see Thread.
struct Chunk {
  static constexpr size_t kThreads = 64;
  size_t used_count;
  Thread threads[kThreads];
};

struct Roster {
  Thread* first = nullptr;
  Chunk* chunk = nullptr;
  Thread* reuse_cursor = nullptr;
  uint32_t kept_count = 0;
  bool is_out_of_room = false;
};
LIBSTAT_PER_IMAGE constinit Roster roster;

// 1 + the key whose destructor tells of a thread's end; 0 until it is made. A fork keeps it.
pthread_key_t end_key_plus_one;

Thread* allocate_thread() {
  Chunk* const known = load(roster.chunk);
  if (const size_t index = known == nullptr ? Chunk::kThreads : fetch_add(known->used_count, 1);
      index < Chunk::kThreads)
    return &known->threads[index];
  auto* chunk = static_cast<Chunk*>(map_sparse(sizeof(Chunk)));
  if (chunk == nullptr) return nullptr;
  Kernel::call(SYS_madvise, chunk, sizeof *chunk, MADV_WIPEONFORK);
  chunk->used_count = 1;
  replace(roster.chunk, known, chunk);
  return chunk->threads;
}

Thread* add_thread(Thread* thread) {
  trace::ThreadSlot* slot = thread == nullptr ? nullptr : trace::add_thread_slot();
  if (slot == nullptr) return nullptr;
  if (load(trace::process->lost.threads) != 0) store(roster.is_out_of_room, true);
  slot->record.usage = {kUnknown, kUnknown, kUnknown, kUnknown, kUnknown};
  thread->slot = slot;
  thread->record = &slot->record;
  sampler::start_thread(*thread);
  start_timer(*thread);
  do thread->next = load(all_threads);
  while (!replace(all_threads, thread->next, thread));
  if (thread->next != nullptr) store(thread->next->life.newer, thread);
  fetch_add(roster.kept_count, 1);
  return thread;
}

void add_known(uint64_t& sum, uint64_t& value) {
  if (value != kUnknown) sum += value;
  value = kUnknown;
}

void hand_on(ThreadRecord& record) {
  if (record.tid == 0) return;
  format::EarlierThreads& earlier = record.earlier;
  earlier.allocated = allocated_by(record.heap);
  earlier.freed = {static_cast<uint64_t>(record.heap.frees.value()),
                   earlier.allocated.bytes - record.heap.balance.value()};
  earlier.copied_bytes = record.heap.copied_bytes;
  earlier.sync.yield_count = record.sync.yield_count;
  for (size_t kind = 0; kind < format::kSyncKindCount; kind++) {
    const uint64_t max_wait_ns =
        std::max(earlier.sync.kinds[kind].max_wait_ns, record.sync.kinds[kind].max_wait_ns);
    earlier.sync.kinds[kind] = record.sync.kinds[kind];
    earlier.sync.kinds[kind].max_wait_ns = max_wait_ns;
    record.sync.kinds[kind].max_wait_ns = 0;
  }
  add_known(earlier.usage.cpu_ns, record.usage.cpu_ns);
  add_known(earlier.usage.run_queue_ns, record.usage.run_queue_ns);
  add_known(earlier.usage.page_faults, record.usage.page_faults);
  add_known(earlier.usage.context_switches, record.usage.context_switches);
  add_known(earlier.usage.cpu_migrations, record.usage.cpu_migrations);
  store(record.tid, 0);
  earlier.thread_count++;
  record.start_ns = record.end_ns = 0;
}

// A thread goes on freeing after its last destructor, so only the kernel can say that it is done.
bool is_gone(const Thread& thread) {
  const int32_t tid = thread.record->tid;
  return tid == 0 || Kernel::call(SYS_tgkill, trace::identity.pid, tid, 0) == -ESRCH;
}

// Goes round the threads from the oldest on, some way at each call.
Thread* reuse_thread() {
  constexpr int kMostVisits = 256;
  Thread* thread = load(roster.reuse_cursor);
  for (int visits = 0; visits < kMostVisits; visits++) {
    thread = thread == nullptr ? nullptr : load(thread->life.newer);
    if (thread == nullptr) thread = roster.first;
    if (!load(thread->life.has_ended) || !replace(thread->life.has_ended, true, false)) continue;
    if (is_gone(*thread)) {
      store(roster.reuse_cursor, thread);
      hand_on(*thread->record);
      return thread;
    }
    store(thread->life.has_ended, true);
  }
  store(roster.reuse_cursor, thread);
  return nullptr;
}

void end_thread(void* /*key_value*/) {
  Thread* thread = current_thread();
  if (thread == nullptr || thread->record->end_ns != 0) return;
  const Work work(*thread);
  abandon_wait(*thread);
  critical_section([thread] { refresh_thread(*thread); });
  // With no threshold, whatever it still frees is flushed at once.
  set_batch_threshold(*thread, 0, work.start_ns);
  store(thread->record->end_ns, now_ns());
  fetch_add(trace::process->running_thread_count, -1);
  thread->life.argument.set(nullptr);
  store(thread->life.mapped_stack_end, 0);
  store(thread->life.has_ended, true);
}

// A key's destructor runs however the thread ends, and after the program's thread-local destructors.
void watch_for_end() {
  const OwnAllocations own;
  if (pthread_key_t key = 0; load(end_key_plus_one) == 0 && pthread_key_create(&key, end_thread) == 0 &&
                             !replace(end_key_plus_one, 0, key + 1)) {
    pthread_key_delete(key);
  }
  if (const pthread_key_t known = load(end_key_plus_one); known != 0) pthread_setspecific(known - 1, &roster);
}

Reservation take_thread() {
  note_second_thread();
  const bool may_reuse = load(roster.kept_count) >= kMaxKeptThreads || load(roster.is_out_of_room);
  Thread* thread = may_reuse ? reuse_thread() : nullptr;
  if (thread == nullptr) thread = add_thread(allocate_thread());
  if (thread == nullptr) return {};
  return {thread, fetch_add(trace::process->running_thread_count, 1) + 1};
}

void begin(Thread& thread) {
  ThreadRecord& record = *thread.record;
  std::ranges::fill(thread.shadow.window_cells, 0);
  local.counters = &record.heap;
  keep_order();
  local.thread = &thread;
  store(thread.life.id, pthread_self());
  record.start_ns = now_ns();
  Kernel::call(SYS_prctl, PR_GET_NAME, record.name);
  const long tid = Kernel::call(SYS_gettid);
  store(record.tid, static_cast<int32_t>(tid > 0 ? tid : -1));
  set_batch_threshold(thread, kFirstThresholdBytes, record.start_ns);
  trace::commit(record);
  start_waits(thread);
}

}  // namespace

bool start_first() {
  // After a fork the thread keeps its place, for a signal handler may have forked while it was in use.
  Thread* thread = roster.first =
      add_thread(local.thread != &unattached_thread ? local.thread : allocate_thread());
  if (thread == nullptr) return false;
  trace::process->thread_count = trace::process->running_thread_count = trace::process->peak_thread_count = 1;
  begin(*thread);
  return true;
}

bool were_wiped() {
  return roster.first != nullptr && roster.first->record == nullptr;
}

void wipe() {
  if (were_wiped()) return;
  *roster.first = {};
  if (local.thread != &unattached_thread) *local.thread = {};
}

void adopt() {
  const Reservation reservation = take_thread();
  settle(reservation, true);
  if (reservation.thread == nullptr) return;
  begin(*reservation.thread);
  watch_for_end();
}

Reservation reserve(Thread& creator) {
  const Work work(creator);
  trace::keep_headroom();
  // From here on, its batch threshold is part of the peak's error.
  if (load(trace::process->running_thread_count) == 1) {
    set_batch_threshold(creator, std::min(creator.batch.threshold_bytes, 4 * kFirstThresholdBytes),
                        work.start_ns);
  }
  const Reservation reservation = take_thread();
  if (reservation.thread != nullptr) reservation.thread->life.bus_blocked_with = bus_errors::blocked_with;
  watch_for_end();
  return reservation;
}

void settle(const Reservation& reservation, bool created) {
  if (created) {
    fetch_add(trace::process->thread_count, 1);
    raise_to(trace::process->peak_thread_count, reservation.running_count);
    if (reservation.thread == nullptr) fetch_add(trace::process->lost.threads, 1);
  } else if (reservation.thread != nullptr) {
    fetch_add(trace::process->running_thread_count, -1);
    store(reservation.thread->life.has_ended, true);
  }
}

void enter(Thread& thread) {
  LifeState& life = thread.life;
  bus_errors::blocked_with = life.bus_blocked_with;
  bus_errors::adopt_mask();
  if (!trace::is_intact(*thread.slot)) return;
  const Work work(thread);
  local.stack_high = address_of(reinterpret_cast<void*>(pthread_self()));
  local.stack_low = local.stack_high + kDescriptorBytes - life.stack_bytes;
  if (!life.has_given_stack) {
    const uintptr_t end = round_up(local.stack_high, page_bytes());
    // Whatever had these addresses before may have gone by a call that no hook sees.
    mappings::remove(round_up(local.stack_low, page_bytes()), end - round_up(local.stack_low, page_bytes()));
    store(life.mapped_stack_end, end);
  }
  begin(thread);
  watch_for_end();
}

Balance sum_balances() {
  Balance sum{static_cast<int64_t>(trace::process->inherited_bytes),
              static_cast<int64_t>(trace::process->inherited_slop_bytes)};
  for (const Thread* thread = load(all_threads); thread != nullptr; thread = thread->next) {
    sum.live_bytes += thread->record->heap.balance.load().value();
    sum.slop_bytes += load(thread->record->heap.slop_bytes);
  }
  return sum;
}

}  // namespace libstat::threads
