// What this machine's kernel says of a recorded process that is still running.
#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "shim/format/process.h"
#include "shim/format/thread.h"

namespace libstat {

// What tells a process from others that have had its pid.
struct ProcessIdentity {
  int32_t pid = 0;
  uint64_t pid_namespace = format::kUnknown;
  uint64_t start_ticks = format::kUnknown;
  uint64_t seen_ns = 0;  // soon after it began; stands in for unknown ticks
};

struct LiveThread {
  std::string name;
  format::ThreadUsage usage{};
};

// Any number may be kUnknown.
struct LiveProcess {
  uint64_t cpu_ns, system_ns, page_faults, rss_bytes, max_rss_bytes;
  std::unordered_map<int32_t, LiveThread> threads;
};

bool is_this_boot(const std::string& boot_id);

// For a trace of this boot. Empty if the process has ended, or is in another pid namespace.
std::optional<LiveProcess> look_at_process(const ProcessIdentity& identity);

// Empty if the kernel does not say. It walks every page of the process.
std::optional<format::Sharing> look_at_sharing(int32_t pid);

uint64_t monotonic_now_ns();

}  // namespace libstat
