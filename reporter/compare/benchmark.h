// Repeated runs of one command, on one allocator or several.
#pragma once

#include <string>
#include <vector>

#include "reporter/compare/statistics.h"

namespace libstat {

struct Contender {
  std::string allocator;
  // From runs without the shim.
  std::vector<Number> wall_seconds, cpu_seconds, max_rss_bytes;
  // From runs with it.
  std::vector<Number> max_slop_bytes, retained_bytes;
};

struct Benchmark {
  std::vector<std::string> command;
  std::vector<Contender> contenders;
  std::vector<std::string> remarks;
};

// Which is fastest and which is smallest, or that there is no clear difference. Empty for one contender.
std::string benchmark_verdict(const std::vector<Contender>& contenders);

}  // namespace libstat
