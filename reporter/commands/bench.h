#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace libstat {

struct BenchOptions {
  std::vector<std::string> command;
  std::vector<std::string> allocators;  // empty: the program's own
  uint32_t runs = 10;
  uint32_t warmup_runs = 1;
  std::string input = "/dev/null";
  bool json = false;
};

void run_benchmark(const BenchOptions& options);

}  // namespace libstat
