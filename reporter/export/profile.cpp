#include "reporter/export/profile.h"

#include <cmath>

#include "reporter/symbols/locks.h"

namespace libstat {
namespace {

// They add up to the lock's totals. A trace of format 1 has one stack for all of a lock's waits.
std::vector<WaitShare> waits_by_stack(const Lock& lock) {
  std::vector<WaitShare> shares = lock.waiters;
  WaitShare rest{shares.empty() ? lock.stack : StackId(), 0, lock.wait_count, lock.wait_seconds};
  for (const WaitShare& share : shares) {
    rest.count -= std::min(rest.count, share.count);
    rest.seconds -= std::min(rest.seconds, share.seconds);
  }
  if (rest.count != 0) shares.push_back(rest);
  return shares;
}

}  // namespace

Profile collect_profile(const Run& run, Symbolizer& symbolizer, Measure measure) {
  // Viewers drop a sample without frames, and their totals would then fall short.
  static const Frame kNoStack = [] {
    Frame frame;
    frame.function = frame_label(nullptr);
    return frame;
  }();
  const auto stack_of = [&](const Stacks& stacks, StackId id) {
    return id ? symbolizer.stack(stacks, id) : Stack{&kNoStack};
  };

  Profile profile{rank_sites(run, symbolizer, {.measure = measure, .grouping = Grouping::stack}), {}};
  for (const Site& site : profile.ranking.sites) {
    profile.samples.push_back({stack_of(*site.stacks, site.stack), site});
  }
  for (const auto& [process, lock] : rank_locks(run).contended) {
    for (const WaitShare& waiter : waits_by_stack(*lock)) {
      profile.samples.push_back({stack_of(process->stacks, waiter.stack),
                                 {},
                                 waiter.count,
                                 static_cast<uint64_t>(std::round(waiter.seconds * 1e9))});
    }
  }
  return profile;
}

}  // namespace libstat
