#include "shim/process/threads.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cstring>

#include "shim/heap/sampler.h"
#include "shim/platform/descriptors.h"
#include "shim/platform/lock.h"
#include "shim/platform/pages.h"
#include "shim/sync/waits.h"
#include "shim/timeline/balance.h"
#include "shim/timeline/usage.h"

namespace libstat::threads {
namespace {

using format::kUnknown;
using format::ThreadRecord;

// Past this many, ended threads hand their records on, so that the trace follows the threads at once.
constexpr uint32_t kMaxKeptThreads = 512;
constexpr size_t kChunkThreads = (64 << 10) / sizeof(Thread);

constinit Lock threads_lock;
Thread* first_thread;
Thread* chunk;  // the next free place
size_t chunk_room;
uint32_t kept_count;
Thread* oldest_ended;
Thread* newest_ended;
pthread_key_t end_key;
bool has_end_key;

Thread* map_chunk() {
  void* memory = map_sparse(kChunkThreads * sizeof(Thread));
  if (memory != nullptr) Kernel::call(SYS_madvise, memory, kChunkThreads * sizeof(Thread), MADV_WIPEONFORK);
  return static_cast<Thread*>(memory);
}

Thread* add_thread() {
  if (chunk_room == 0) {
    if ((chunk = map_chunk()) == nullptr) return nullptr;
    chunk_room = kChunkThreads;
  }
  trace::ThreadSlot* slot = trace::add_thread_slot();
  if (slot == nullptr) return nullptr;
  ThreadRecord* record = &slot->record;
  record->usage = {kUnknown, kUnknown, kUnknown, kUnknown, kUnknown};
  Thread& thread = *chunk++;
  chunk_room--;
  thread.slot = slot;
  thread.record = record;
  thread.next = all_threads;
  sampler::start_thread(thread);
  store(all_threads, &thread);
  kept_count++;
  return &thread;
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

void append_ended(Thread& thread) {
  thread.life.next_ended = nullptr;
  (oldest_ended == nullptr ? oldest_ended : newest_ended->life.next_ended) = &thread;
  newest_ended = &thread;
}

void queue_ended(Thread& thread) {
  const InsideScope inside(Inside::shim);
  if (const Holding holding(threads_lock); holding) append_ended(thread);
}

// A thread goes on freeing after its last destructor, so only the kernel can say that it is done.
Thread* reuse_thread() {
  for (int tries = 0; tries < 4 && oldest_ended != nullptr; tries++) {
    Thread* thread = oldest_ended;
    oldest_ended = thread->life.next_ended;
    const int32_t tid = thread->record->tid;
    if (tid == 0 || Kernel::call(SYS_tgkill, trace::identity.pid, tid, 0) == -ESRCH) {
      hand_on(*thread->record);
      return thread;
    }
    append_ended(*thread);
  }
  return nullptr;
}

void end_thread(void* /*key_value*/) {
  forget_descriptor_changes();
  Thread& thread = *local.thread;
  if (thread.record == nullptr || thread.record->end_ns != 0) return;
  {
    const Work work(thread);
    char buffer[2048];
    abandon_wait(thread);
    refresh_thread(thread, !DescriptorLoan::would_intrude(), buffer);
    // With no allowance, whatever it still frees is published at once.
    set_batch_threshold(thread, 0, work.start_ns);
    store(thread.record->end_ns, now_ns());
    fetch_add(trace::process->running_thread_count, -1);
  }
  queue_ended(thread);
}

// A key's destructor runs however the thread ends, and after the program's thread-local destructors.
void watch_for_end() {
  if (load(has_end_key)) pthread_setspecific(end_key, &end_key);
}

Reservation take_thread() {
  const Holding holding(threads_lock);
  if (!holding) return {};
  if (!has_end_key) store(has_end_key, pthread_key_create(&end_key, end_thread) == 0);
  Thread* thread =
      kept_count >= kMaxKeptThreads || trace::process->lost.threads != 0 ? reuse_thread() : nullptr;
  if (thread == nullptr) thread = add_thread();
  if (thread == nullptr) return {};
  return {thread, fetch_add(trace::process->running_thread_count, 1) + 1};
}

void begin(Thread& thread) {
  ThreadRecord& record = *thread.record;
  std::ranges::fill(thread.shadow.window_cells, 0);
  local.counters = &record.heap;
  local.bit_scan_flip = arch::highest_bit(1, 0);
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
  threads_lock.reset_and_tell_if_held();
  // After a fork the thread keeps its place, for a signal handler may have forked while it was in use.
  const bool had_place = local.thread != &unattached_thread;
  chunk = had_place ? local.thread : nullptr;
  chunk_room = had_place ? 1 : 0;
  all_threads = oldest_ended = nullptr;
  kept_count = 0;
  Thread* thread = first_thread = add_thread();
  if (thread == nullptr) return false;
  trace::process->thread_count = trace::process->running_thread_count = trace::process->peak_thread_count = 1;
  begin(*thread);
  return true;
}

bool were_wiped() {
  return first_thread != nullptr && first_thread->record == nullptr;
}

void wipe() {
  if (were_wiped()) return;
  *first_thread = {};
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
  // From here on, its allowance is part of the peak's error.
  if (load(trace::process->running_thread_count) == 1) {
    set_batch_threshold(creator, std::min(creator.batch.threshold_bytes, 4 * kFirstThresholdBytes),
                        work.start_ns);
  }
  const Reservation reservation = take_thread();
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
    queue_ended(*reservation.thread);
  }
}

void enter(Thread& thread) {
  const Work work(thread);
  // glibc keeps a thread's descriptor in the last few KiB of its stack.
  local.stack_high = address_of(reinterpret_cast<void*>(pthread_self()));
  local.stack_low = local.stack_high + (8 << 10) - thread.life.stack_bytes;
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
