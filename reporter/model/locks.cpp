#include "reporter/model/locks.h"

#include <unordered_map>

#include "reporter/model/sync.h"

namespace libstat {
namespace {

double as_seconds(uint64_t time_ns) {
  return static_cast<double>(time_ns) / 1e9;
}

void add_waits(Lock& lock, uint64_t count, uint64_t wait_ns, uint64_t max_wait_ns) {
  lock.wait_count += count;
  lock.wait_seconds += as_seconds(wait_ns);
  lock.max_wait_seconds = std::max(lock.max_wait_seconds, as_seconds(max_wait_ns));
}

// The stack of the release, with the call that took the lock put in its place.
StackId holder_stack(const format::WaitSiteRecord& site, const StackIndex& index, Stacks& stacks) {
  const StackId released = index.stack(site.frame_id);
  const Address taken_at = index.address(site.taken_at);
  if (site.role == format::WaitRole::holder || !taken_at.module) return released;
  const bool replaces = site.role == format::WaitRole::holder_beside && released;
  return add_frame(stacks, taken_at, replaces ? stacks.frames[*released].caller : released);
}

void add_records(const Image& image, const StackIndex& index, LockIndex& locks, Stacks& stacks) {
  for (const format::LockRecord& record : image.locks) {
    Lock& lock = locks.find(record.kind, record.address);
    lock.location = index.address(record.location);
    lock.stack = index.stack(record.frame_id);
    add_waits(lock, record.wait_count, record.wait_ns, record.max_wait_ns);
  }
  for (const format::LockOriginRecord& record : image.lock_origins) {
    Lock& lock = locks.find(record.kind, record.address);
    lock.flags = record.flags;
    if ((record.flags & format::kManyLocks) != 0) lock.address.reset();
    if (record.made_at.address != 0) lock.made_at = add_frame(stacks, index.address(record.made_at), {});
  }
  for (const format::WaitSiteRecord& site : image.wait_sites) {
    Lock& lock = locks.find(site.kind, site.address);
    if (site.role == format::WaitRole::waiter) {
      if (site.count != 0)
        lock.waiters.push_back({index.stack(site.frame_id), site.tid, site.count, as_seconds(site.wait_ns)});
    } else if (const StackId stack = holder_stack(site, index, stacks)) {
      lock.holders.push_back({stack, 0, site.count, as_seconds(site.wait_ns)});
    }
  }
}

double sum_of(const std::vector<WaitShare>& shares) {
  double sum = 0;
  for (const WaitShare& share : shares) sum += share.seconds;
  return sum;
}

// Nobody has been charged with the end of a wait that is still open. It goes to whoever holds the lock now.
void add_open_waits(const Evidence& evidence, LockIndex& locks, Process& process) {
  std::unordered_map<int32_t, const BlockedThread*> blocked;
  for (const BlockedThread& thread : process.hang.blocked) blocked[thread.tid] = &thread;
  std::map<size_t, const BlockedThread*> a_waiter_of;
  std::map<size_t, double> open_seconds;
  for (const format::ThreadRecord& thread : evidence.image.threads) {
    if (thread.waiting_since_ns == 0 || thread.end_ns != 0) continue;
    const uint64_t wait_ns = evidence.open_wait_ns(thread);
    const size_t index = locks.index_of(thread.waiting_kind, thread.waiting_address);
    Lock& lock = process.stacks.locks[index];
    add_waits(lock, 1, wait_ns, wait_ns);
    const BlockedThread* seen = blocked[thread.tid];
    if (seen == nullptr || seen->lock != index) continue;
    lock.waiters.push_back({seen->stack, thread.tid, 1, as_seconds(wait_ns)});
    if (!lock.address || !sync_figures(lock.kind).is_lock) continue;
    a_waiter_of[index] = seen;
    open_seconds[index] += as_seconds(wait_ns);
  }
  for (const auto& [index, waiter] : a_waiter_of) {
    Lock& lock = process.stacks.locks[index];
    const double owed = std::min(open_seconds[index], lock.wait_seconds - sum_of(lock.holders));
    for (const Blocker& holder : waiter->blockers) {
      if (holder.taken_at && owed > 0)
        lock.holders.push_back({holder.taken_at, 0, 1, owed / static_cast<double>(waiter->blockers.size())});
    }
  }
}

// A running program's records are not read at one moment, and a part must not pass its whole.
void keep_within(std::vector<WaitShare>& shares, double whole_seconds) {
  const double sum = sum_of(shares);
  if (sum <= whole_seconds) return;
  for (WaitShare& share : shares) share.seconds *= whole_seconds / sum;
}

}  // namespace

size_t LockIndex::index_of(format::SyncKind kind, uint64_t address) {
  const auto [found, is_new] = indexes_.try_emplace({kind, address}, locks_.size());
  if (is_new) {
    Lock& lock = locks_.emplace_back();
    lock.kind = kind;
    if (address != 0) lock.address = address;
    lock.location.value = address;
    lock.contended = sync_figures(kind).is_lock;
  }
  return found->second;
}

StackId add_frame(Stacks& stacks, const Address& address, StackId caller) {
  stacks.frames.push_back({address, caller});
  return static_cast<uint32_t>(stacks.frames.size() - 1);
}

void describe_locks(const Evidence& evidence, const StackIndex& index, Process& process) {
  LockIndex locks(process.stacks.locks);
  add_records(evidence.image, index, locks, process.stacks);
  process.hang = find_hang(evidence, index, locks, process);
  add_open_waits(evidence, locks, process);
  for (Lock& lock : process.stacks.locks) {
    keep_within(lock.waiters, lock.wait_seconds);
    keep_within(lock.holders, lock.wait_seconds);
    std::map<StackId, double> seconds_by_stack;
    for (const WaitShare& waiter : lock.waiters) seconds_by_stack[waiter.stack] += waiter.seconds;
    const auto longest = std::max_element(seconds_by_stack.begin(), seconds_by_stack.end(),
                                          [](const auto& a, const auto& b) { return a.second < b.second; });
    if (longest != seconds_by_stack.end()) lock.stack = longest->first;
  }
}

}  // namespace libstat
