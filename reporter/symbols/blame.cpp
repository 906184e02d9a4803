#include "reporter/symbols/blame.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace libstat {
namespace {

template <class Item>
void sort_by_seconds(std::vector<Item>& items) {
  std::stable_sort(items.begin(), items.end(),
                   [](const Item& a, const Item& b) { return a.seconds > b.seconds; });
}

std::vector<WaitingThread> sum_by_thread(const std::vector<const WaitShare*>& shares,
                                         const Process& process) {
  std::map<int32_t, WaitingThread> by_tid;
  for (const WaitShare* share : shares) {
    if (share->tid == 0) continue;
    WaitingThread& thread = by_tid[share->tid];
    thread.tid = share->tid;
    thread.count += share->count;
    thread.seconds += share->seconds;
  }
  for (const Thread& thread : process.threads) {
    if (const auto found = by_tid.find(thread.tid.value_or(0)); found != by_tid.end())
      found->second.name = thread.name;
  }
  std::vector<WaitingThread> threads;
  threads.reserve(by_tid.size());
  for (auto& [tid, thread] : by_tid) threads.push_back(std::move(thread));
  sort_by_seconds(threads);
  return threads;
}

std::vector<BlamedCode> sum_by_code(const LockGroup& group, std::vector<WaitShare> Lock::*list,
                                    Symbolizer& symbolizer, BlameBy by) {
  std::vector<WaitShare> shares;
  for (const Lock* lock : group.locks)
    shares.insert(shares.end(), (lock->*list).begin(), (lock->*list).end());
  sort_by_seconds(shares);
  std::vector<BlamedCode> codes;
  std::vector<std::vector<const WaitShare*>> parts;
  std::map<Stack, size_t> indexes;
  for (const WaitShare& share : shares) {
    const Stacks& stacks = group.process->stacks;
    const size_t depth = by == BlameBy::stack ? Symbolizer::kMaxDepth : 1;
    const auto [found, is_new] =
        indexes.try_emplace(symbolizer.stack(stacks, share.stack, depth), codes.size());
    if (is_new) {
      codes.emplace_back().stack = symbolizer.stack(stacks, share.stack);
      parts.emplace_back();
    }
    codes[found->second].count += share.count;
    codes[found->second].seconds += share.seconds;
    parts[found->second].push_back(&share);
  }
  for (size_t i = 0; i < codes.size(); i++) codes[i].threads = sum_by_thread(parts[i], *group.process);
  sort_by_seconds(codes);
  return codes;
}

// Empty if nothing is known of it.
std::string place_name(const RankedLock& ranked, Symbolizer& symbolizer) {
  const Lock& lock = *ranked.lock;
  const Stacks& stacks = ranked.process->stacks;
  if (const auto symbol = lock.address ? symbolizer.data_symbol(stacks, lock.location) : std::nullopt)
    return "locks in " + symbol->substr(0, symbol->rfind("+0x"));
  if (lock.made_at) return "locks made in " + frame_label(symbolizer.culprit(stacks, lock.made_at));
  return lock.stack ? "locks taken in " + frame_label(symbolizer.culprit(stacks, lock.stack)) : "";
}

}  // namespace

void LockGroup::add(const Lock& lock) {
  locks.push_back(&lock);
  wait_count += lock.wait_count;
  wait_seconds += lock.wait_seconds;
  max_wait_seconds = std::max(max_wait_seconds, lock.max_wait_seconds);
}

LockGroup group_of(const RankedLock& ranked, Symbolizer& symbolizer) {
  LockGroup group{lock_name(ranked, symbolizer), ranked.process, {}};
  group.add(*ranked.lock);
  return group;
}

Blame find_blame(const LockGroup& group, Symbolizer& symbolizer, BlameBy by) {
  Blame blame{sum_by_code(group, &Lock::waiters, symbolizer, by),
              sum_by_code(group, &Lock::holders, symbolizer, by), group.wait_seconds};
  for (const BlamedCode& holder : blame.holders) blame.unknown_holder_seconds -= holder.seconds;
  blame.unknown_holder_seconds = std::max(blame.unknown_holder_seconds, 0.0);
  return blame;
}

std::vector<LockGroup> rank_places(std::span<const RankedLock> locks, Symbolizer& symbolizer) {
  std::vector<LockGroup> places;
  std::map<std::tuple<uint32_t, format::SyncKind, std::string>, size_t> indexes;
  for (const RankedLock& ranked : locks) {
    const std::string name = place_name(ranked, symbolizer);
    if (name.empty()) continue;
    const auto [found, is_new] =
        indexes.try_emplace({ranked.process->id, ranked.lock->kind, name}, places.size());
    if (is_new) places.push_back({name, ranked.process, {}});
    places[found->second].add(*ranked.lock);
  }
  std::erase_if(places, [](const LockGroup& place) { return place.locks.size() < 2; });
  std::stable_sort(places.begin(), places.end(),
                   [](const LockGroup& a, const LockGroup& b) { return a.wait_seconds > b.wait_seconds; });
  return places;
}

}  // namespace libstat
