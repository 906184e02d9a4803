// When each image began and ended, how it ended, and what the kernel had counted by then.
#pragma once

#include <memory>

#include "reporter/model/arithmetic.h"
#include "reporter/model/lineage.h"
#include "reporter/model/run.h"

namespace libstat {

// The kernel's counts for a pid, which carry over an exec.
struct KernelCounts {
  Observed cpu_ns, system_ns, page_faults, context_switches, cpu_migrations;

  static KernelCounts of(const format::Usage& usage);
  static KernelCounts of(const format::ChildRecord& wait);
  [[nodiscard]] KernelCounts since(const KernelCounts& base) const;
  void add(const KernelCounts& other);
  void raise(const KernelCounts& other);
};

struct Lifetime {
  uint64_t start_ns = 0;
  uint64_t end_ns = 0;  // or when it was last seen
  End end;
  bool may_have_ended_earlier = false;  // end_ns is only when it was waited for
  KernelCounts at_start, at_end;
  format::ThreadUsage first_thread_at_start{};
  Observed max_rss_bytes;
  Observed unsampled_rss_bytes;       // seen from outside, after the last sample
  std::unique_ptr<LiveProcess> live;  // if it is running
  std::optional<format::Sharing> live_sharing;
};

// One for each entry of the lineage. None starts before its parent or its predecessor.
std::vector<Lifetime> find_lifetimes(const Trace& trace, const std::vector<Descent>& lineage);

}  // namespace libstat
