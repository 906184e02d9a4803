#include "reporter/export/profile.h"

#include <cmath>

#include "reporter/symbols/locks.h"

namespace libstat {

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
    profile.samples.push_back({stack_of(process->stacks, lock->stack),
                               {},
                               lock->wait_count,
                               static_cast<uint64_t>(std::round(lock->wait_seconds * 1e9))});
  }
  return profile;
}

}  // namespace libstat
