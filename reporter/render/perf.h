// The machine-readable formats of `perf stat`.
#pragma once

#include <string>
#include <vector>

#include "reporter/model/run.h"

namespace libstat {

struct PerfOptions {
  std::optional<std::string> separator;  // -x; without one, -j
  std::optional<uint32_t> interval_ms;
  bool per_thread = false;
};

// Adds to `remarks` what the format itself has no way to say.
std::string render_perf(const Run& run, const PerfOptions& options, std::vector<std::string>& remarks);

}  // namespace libstat
