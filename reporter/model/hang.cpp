#include <set>
#include <unordered_map>

#include "reporter/model/locks.h"
#include "reporter/model/sync.h"

namespace libstat {
namespace {

using format::Hold;
using format::ThreadLocksRecord;

// A thread counts as ended before its last destructors have run, and those may hold a lock for a moment.
constexpr uint64_t kLongestThreadExitNs = 100'000'000;

// Keeps a lock with thousands of readers and writers from making millions of pairs.
constexpr size_t kMostBlockers = 256;

bool has_flag(const format::CurrentWait& wait, format::WaitFlag flag) {
  return (wait.flags & flag) != 0;
}

bool is_condition_wait(const format::CurrentWait& wait) {
  return !has_flag(wait, format::kJoin) && wait.kind == format::SyncKind::condition;
}

struct Claim {
  int32_t tid;
  uint64_t return_address;
  bool is_shared;
};

class HangFinder {
 public:
  HangFinder(const Evidence& evidence, const StackIndex& index, Process& process)
      : evidence_(evidence), index_(index), process_(process) {
    for (const format::ThreadRecord& thread : evidence.image.threads) {
      const format::ThreadRecord*& known = threads_[thread.tid];
      if (known == nullptr || known->start_ns < thread.start_ns) known = &thread;
    }
    for (const Thread& thread : process.threads) names_[thread.tid.value_or(0)] = thread.name;
    for (const ThreadLocksRecord& record : evidence.image.thread_locks) add_thread(record);
  }

  Hang find(LockIndex& locks) {
    for (const ThreadLocksRecord* record : waiting_) hang_.blocked.push_back(describe(*record, locks));
    std::vector<std::vector<size_t>> waits_for(waiting_.size());
    std::map<uint64_t, std::vector<size_t>> abandoned;
    for (size_t i = 0; i < waiting_.size(); i++) {
      waits_for[i] = blocked_blockers(i);
      if (is_abandoned(i)) abandoned[waiting_[i]->wait.address].push_back(i);
    }
    for (std::vector<size_t>& ring : find_rings(waits_for))
      hang_.deadlocks.push_back(
          {ring.size() == 1 ? DeadlockCause::self : DeadlockCause::ring, std::move(ring)});
    for (auto& [address, waiters] : abandoned)
      hang_.deadlocks.push_back({DeadlockCause::owner_exited, std::move(waiters)});
    return std::move(hang_);
  }

 private:
  void add_thread(const ThreadLocksRecord& record) {
    handed_over_.insert(record.handed_over);
    for (const Hold& hold : record.holds) {
      if (hold.address == 0 || hold.address == Hold::kReleased) continue;
      std::vector<Claim>& claims = claims_[hold.address & ~Hold::kShared];
      // A recursive lock is listed for each time that it was taken.
      if (claims.size() < kMostBlockers && (claims.empty() || claims.back().tid != record.tid))
        claims.push_back({record.tid, hold.return_address, (hold.address & Hold::kShared) != 0});
    }
    if (!is_running(record.tid)) return;
    tids_[record.pthread_id] = record.tid;
    const format::CurrentWait& wait = record.wait;
    if (wait.since_ns == 0 || !places_.try_emplace(record.tid, waiting_.size()).second) return;
    waiting_.push_back(&record);
    if (has_flag(wait, format::kWritersFirst) && !has_flag(wait, format::kForReading))
      a_waiting_writer_[wait.address] = record.tid;
  }

  [[nodiscard]] const format::ThreadRecord* thread_of(int32_t tid) const {
    const auto found = threads_.find(tid);
    return found == threads_.end() || tid == 0 ? nullptr : found->second;
  }

  [[nodiscard]] bool is_running(int32_t tid) const {
    const format::ThreadRecord* thread = thread_of(tid);
    if (thread == nullptr) return false;
    // The kernel goes on listing a first thread that has exited.
    const LiveProcess* live = evidence_.lifetime.live.get();
    return thread->end_ns == 0 || (live != nullptr && tid != process_.pid && live->threads.contains(tid));
  }

  Blocker blocker(int32_t tid, uint64_t return_address = 0) {
    const std::optional<Address> taken_at = index_.run_time_address(return_address);
    return {tid, names_[tid], !is_running(tid),
            taken_at ? add_frame(process_.stacks, *taken_at, {}) : StackId()};
  }

  // A thread that ended may have left a claim to memory that now holds another lock, so the living come
  // first.
  std::vector<Claim> claims_to(uint64_t address) {
    std::vector<Claim> claims = claims_[address];
    const auto has_exited = [&](const Claim& claim) { return !is_running(claim.tid); };
    if (!std::all_of(claims.begin(), claims.end(), has_exited)) std::erase_if(claims, has_exited);
    const bool is_shared =
        std::all_of(claims.begin(), claims.end(), [](const Claim& claim) { return claim.is_shared; });
    if (claims.size() > 1 && !is_shared) claims.clear();
    return claims;
  }

  std::vector<Blocker> find_blockers(const ThreadLocksRecord& record) {
    const format::CurrentWait& wait = record.wait;
    if (has_flag(wait, format::kJoin)) {
      const auto joined = tids_.find(wait.address);
      if (joined == tids_.end() || joined->second == record.tid) return {};
      return {blocker(joined->second)};
    }
    const bool is_condition = is_condition_wait(wait);
    if (!is_condition && !sync_figures(wait.kind).is_lock) return {};
    std::vector<Blocker> blockers;
    const std::vector<Claim> claims = claims_to(is_condition ? wait.mutex : wait.address);
    for (const Claim& claim : claims) {
      if (claim.is_shared && has_flag(wait, format::kForReading)) continue;
      if (!is_condition || claim.tid != record.tid)
        blockers.push_back(blocker(claim.tid, claim.return_address));
    }
    const auto writer = a_waiting_writer_.find(wait.address);
    if (blockers.empty() && has_flag(wait, format::kForReading) && writer != a_waiting_writer_.end())
      return {blocker(writer->second)};
    // It was taken before the fork, or else in another process that shares it.
    if (claims.empty() && wait.owner_tid > 0 && is_of_another_process(wait)) {
      blockers.push_back(blocker(wait.owner_tid));
      blockers.back().has_exited = !has_flag(wait, format::kProcessShared) && record.tid == process_.pid;
    }
    return blockers;
  }

  // Only while every thread still has its record can one be known for a stranger.
  [[nodiscard]] bool is_of_another_process(const format::CurrentWait& wait) const {
    return (process_.forked || has_flag(wait, format::kProcessShared)) &&
           thread_of(wait.owner_tid) == nullptr &&
           evidence_.image.process.thread_count <= evidence_.image.threads.size();
  }

  BlockedThread describe(const ThreadLocksRecord& record, LockIndex& locks) {
    const format::CurrentWait& wait = record.wait;
    BlockedThread thread;
    thread.tid = record.tid;
    thread.name = names_[record.tid];
    thread.address = wait.address;
    if (!has_flag(wait, format::kJoin)) thread.lock = locks.index_of(wait.kind, wait.listed_address);
    thread.since_seconds = evidence_.seconds_at(wait.since_ns);
    if (is_end_known())
      thread.seconds = evidence_.seconds_at(evidence_.lifetime.end_ns) - thread.since_seconds;
    thread.has_deadline = has_flag(wait, format::kEndsByItself);
    thread.stack = index_.stack(wait.frame_id);
    if (const auto caller = thread.stack ? std::nullopt : index_.run_time_address(wait.return_address))
      thread.stack = add_frame(process_.stacks, *caller, {});
    thread.is_stack_remembered = has_flag(wait, format::kRememberedStack);
    thread.blockers = find_blockers(record);
    return thread;
  }

  [[nodiscard]] bool is_end_known() const { return evidence_.lifetime.end.kind != EndKind::unknown; }

  // A condition wait must take its mutex back, whether it has a deadline or not. A mutex that one thread has
  // let go of for another may be let go of again.
  [[nodiscard]] bool can_only_wait(size_t place) const {
    const format::CurrentWait& wait = waiting_[place]->wait;
    if (is_condition_wait(wait)) return !handed_over_.contains(wait.mutex);
    return !has_flag(wait, format::kEndsByItself) && !handed_over_.contains(wait.address);
  }

  [[nodiscard]] std::vector<size_t> blocked_blockers(size_t place) const {
    std::vector<size_t> places;
    if (!can_only_wait(place)) return places;
    for (const Blocker& blocker : hang_.blocked[place].blockers) {
      if (const auto found = places_.find(blocker.tid); found != places_.end())
        places.push_back(found->second);
    }
    return places;
  }

  [[nodiscard]] bool is_abandoned(size_t place) const {
    const format::CurrentWait& wait = waiting_[place]->wait;
    const std::vector<Blocker>& blockers = hang_.blocked[place].blockers;
    if (blockers.empty() || !blockers[0].has_exited || !can_only_wait(place) || is_condition_wait(wait) ||
        has_flag(wait, format::kRobust)) {
      return false;
    }
    const format::ThreadRecord* owner = thread_of(blockers[0].tid);
    const uint64_t owner_end_ns = owner == nullptr ? 0 : owner->end_ns;
    // The mutex named another owner after this one had ended, so the claim is stale.
    if (wait.owner_tid != 0 && wait.owner_tid != blockers[0].tid && owner_end_ns < wait.since_ns)
      return false;
    return !is_end_known() ||
           std::max(wait.since_ns, owner_end_ns) + kLongestThreadExitNs <= evidence_.lifetime.end_ns;
  }

  const Evidence& evidence_;
  const StackIndex& index_;
  Process& process_;
  std::unordered_map<int32_t, const format::ThreadRecord*> threads_;
  std::unordered_map<int32_t, std::string> names_;
  std::unordered_map<uint64_t, int32_t> tids_;  // by pthread_t
  // By the lock's address.
  std::unordered_map<uint64_t, std::vector<Claim>> claims_;
  std::unordered_map<uint64_t, int32_t> a_waiting_writer_;
  std::set<uint64_t> handed_over_;
  // In the order of hang_.blocked.
  std::vector<const ThreadLocksRecord*> waiting_;
  std::unordered_map<int32_t, size_t> places_;
  Hang hang_;
};

}  // namespace

Hang find_hang(const Evidence& evidence, const StackIndex& index, LockIndex& locks, Process& process) {
  return HangFinder(evidence, index, process).find(locks);
}

}  // namespace libstat
