#include "reporter/scan/spare_memory.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

namespace libstat::scan {
namespace {

// The number after `label` in a file of such lines.
uint64_t labelled_amount(const std::filesystem::path& path, const std::string& label, uint64_t otherwise) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(label)) return std::strtoull(&line[label.size()], nullptr, 10);
  }
  return otherwise;
}

// The kernel's Documentation/admin-guide/cgroup-v2.rst. Cached files give way, so they do not count.
uint64_t spare_in_group(const std::filesystem::path& group) {
  uint64_t limit = 0;
  if (!(std::ifstream(group / "memory.max") >> limit)) return UINT64_MAX;
  const auto stat = group / "memory.stat";
  return limit - std::min(limit, labelled_amount(stat, "anon ", 0) + labelled_amount(stat, "shmem ", 0));
}

}  // namespace

uint64_t spare_memory_bytes() {
  constexpr uint64_t kKiB = 1024;
  uint64_t spare = labelled_amount("/proc/meminfo", "MemAvailable:", UINT64_MAX / kKiB) * kKiB;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::")) continue;
    std::filesystem::path group = "/sys/fs/cgroup";
    for (const auto& part : std::filesystem::path(line.substr(line.find('/')))) {
      group /= part.relative_path();
      spare = std::min(spare, spare_in_group(group));
    }
  }
  return spare;
}

void volunteer_for_oom_kill() {
  constexpr int kFirstToBeKilled = 1000;
  std::ofstream("/proc/self/oom_score_adj") << kFirstToBeKilled;
}

}  // namespace libstat::scan
