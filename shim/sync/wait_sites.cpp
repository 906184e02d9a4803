#include "shim/sync/wait_sites.h"

#include "shim/platform/hash_trie.h"
#include "shim/platform/per_image.h"
#include "shim/stacks/frames.h"
#include "shim/sync/origins.h"
#include "shim/timeline/timeline.h"

namespace libstat {
namespace {

using format::WaitRole;
using format::WaitSiteRecord;

// Programs make condition variables by the million, and those must not crowd out the locks.
struct WaitLimits {
  uint32_t object_count, site_count;
};
constexpr WaitLimits kLockLimits{8192, 32768}, kIdleLimits{2048, 8192};

struct WaitTables {
  HashTrie<KnownLock> locks;
  HashTrie<WaitSiteRecord*> sites;
  WaitLimits used_by_locks{}, used_by_idle_objects{};

  WaitLimits& used(SyncKind kind) { return is_lock(kind) ? used_by_locks : used_by_idle_objects; }
};
LIBSTAT_PER_IMAGE constinit WaitTables wait_tables;

const WaitLimits& limits_of(SyncKind kind) {
  return is_lock(kind) ? kLockLimits : kIdleLimits;
}

uint64_t lock_key(SyncKind kind, uintptr_t address) {
  return hash_with(hash_with(0, static_cast<uint64_t>(kind)), address);
}

format::Location location_of(uintptr_t address) {
  return address != 0 ? locate(address) : format::Location{};
}

void add_origin(const KnownLock& lock, uint32_t flags, uintptr_t made_at) {
  auto* record = flags == 0 && made_at == 0 ? nullptr : trace::add<format::LockOriginRecord>();
  if (record == nullptr) return;
  record->kind = lock.kind;
  record->flags = flags;
  record->address = lock.address;
  record->made_at = location_of(made_at);
  trace::commit(*record);
}

[[gnu::noinline]] KnownLock* add_lock(Thread& thread, const WaitCall& call) {
  const SyncKind kind = call.kind;
  uint32_t& count = wait_tables.used(kind).object_count;
  const bool is_full = load(count) >= limits_of(kind).object_count;
  const uintptr_t made_at = is_lock(kind) ? origins::find(kind, call.address) : 0;
  const uintptr_t address = is_full ? made_at : call.address;
  if (KnownLock* known = wait_tables.locks.find(lock_key(kind, address)); known != nullptr) return known;

  const Work work(thread);
  auto* record = trace::add<format::LockRecord>();
  if (record == nullptr) return nullptr;
  KnownLock* lock = wait_tables.locks.insert(lock_key(kind, address), {record, kind, address});
  if (lock == nullptr || lock->record != record) return lock;
  fetch_add(count, 1);
  record->kind = kind;
  record->address = address;
  trace::commit(*record);
  if (address == 0) return lock;
  if (!is_full) record->location = location_of(address);
  uint32_t flags = is_full ? format::kManyLocks : 0U;
  if ((call.flags & format::kInOpenMp) != 0) flags |= format::kOpenMp;
  if ((call.flags & format::kForCriticalSection) != 0) flags |= format::kCriticalSection;
  add_origin(*lock, flags, made_at);
  return lock;
}

struct WaitSite {
  WaitRole role;
  uint32_t frame_id;
  int32_t tid;
  uintptr_t taken_at;
};

WaitSiteRecord* find_or_add_wait_site(Thread& thread, const KnownLock& lock, const WaitSite& site,
                                      uint32_t most_sites) {
  const uint64_t code = hash_with(static_cast<uint64_t>(site.role) << 56, site.taken_at);
  const uint64_t key = hash_with(hash_with(code, address_of(&lock)),
                                 uint64_t{site.frame_id} << 32 | static_cast<uint32_t>(site.tid));
  if (WaitSiteRecord** known = wait_tables.sites.find(key); known != nullptr) return *known;
  uint32_t& count = wait_tables.used(lock.kind).site_count;
  if (load(count) >= most_sites) return nullptr;

  const Work work(thread);
  auto* record = trace::add<WaitSiteRecord>();
  if (record == nullptr) return nullptr;
  record->kind = lock.kind;
  record->address = lock.address;
  record->role = site.role;
  record->frame_id = site.frame_id;
  record->tid = site.tid;
  record->taken_at = location_of(site.taken_at);
  // A rival's record may win the key. The reader adds the two up.
  trace::commit(*record);
  wait_tables.sites.insert(key, record);
  fetch_add(count, 1);
  return record;
}

// Threads are told apart until the limit. As many records again are kept for stacks alone.
WaitSiteRecord* charge_site(Thread& thread, const KnownLock& lock, WaitSite site, uint64_t wait_ns) {
  const uint32_t limit = limits_of(lock.kind).site_count;
  WaitSiteRecord* record = site.tid == 0 ? nullptr : find_or_add_wait_site(thread, lock, site, limit);
  site.tid = 0;
  if (record == nullptr) record = find_or_add_wait_site(thread, lock, site, 2 * limit);
  if (record == nullptr) return nullptr;
  fetch_add(record->count, 1);
  fetch_add(record->wait_ns, wait_ns);
  return record;
}

}  // namespace

KnownLock* find_or_add_lock(Thread& thread, const WaitCall& call) {
  KnownLock* known = wait_tables.locks.find(lock_key(call.kind, call.address));
  return known != nullptr ? known : add_lock(thread, call);
}

CallStack stack_at(Thread& thread, CallSite site, bool must_be_fresh) {
  if (trace::identity.stack_mode == format::StackMode::off) return {0, false};
  SyncState& state = thread.sync;
  const uint64_t hash = hash_with(hash_with(0, site.return_address), site.stack_pointer);
  const auto tag = static_cast<uint32_t>(hash >> 32);
  RememberedStack& remembered = state.stacks[hash % std::size(state.stacks)];
  if (!must_be_fresh && remembered.tag == tag && trace::identity.stack_mode != format::StackMode::all &&
      state.stack_budget.credit_ns(coarse_now_ns()) < 0) {
    return {remembered.frame_id, true};
  }
  Work work(thread);
  const uint32_t frame_id = try_capture_stack(work, true);
  if (frame_id != 0) remembered = {tag, frame_id};
  if (!must_be_fresh) state.stack_budget.spend(work.start_ns, work.elapsed_ns());
  timeline::offer(work);
  return {frame_id, false};
}

void charge_waiter(Thread& thread, const KnownLock& lock, uint32_t frame_id, uint64_t wait_ns) {
  fetch_add(lock.record->wait_count, 1);
  fetch_add(lock.record->wait_ns, wait_ns);
  raise_to(lock.record->max_wait_ns, wait_ns);
  charge_site(thread, lock, {WaitRole::waiter, frame_id, thread.record->tid, 0}, wait_ns);
}

WaitSiteRecord* charge_holder(Thread& thread, const KnownLock& lock, CallSite taken, CallSite released,
                              uint64_t wait_ns) {
  // Functions that share an unlock wrapper differ in where they took the lock.
  const CallSite both{released.return_address ^ taken.return_address << 16, released.stack_pointer};
  WaitSite site{WaitRole::holder, stack_at(thread, both, wait_ns >= kNotableWaitNs).frame_id, 0, 0};
  if (taken.return_address != 0 && taken.stack_pointer <= released.stack_pointer) {
    site.role =
        taken.stack_pointer == released.stack_pointer ? WaitRole::holder_beside : WaitRole::holder_below;
    site.taken_at = taken.return_address;
  }
  return charge_site(thread, lock, site, wait_ns);
}

}  // namespace libstat
