// Finds out where the process's resident memory is. The work goes on in slices, and for an ordinary process
// one is enough. One caller at a time, inside a critical section.
#pragma once

#include <optional>

#include "shim/memory/live_survey.h"
#include "shim/memory/mapping_survey.h"
#include "shim/memory/other_survey.h"
#include "shim/platform/slice.h"

namespace libstat {

// What /proc/PID/status says. Any size may be format::kUnknown.
struct MemoryStatus {
  uint64_t rss_bytes, peak_bytes, anonymous_bytes, shared_bytes, main_stack_bytes;
  bool is_filtered;  // by seccomp
};

class Survey {
 public:
  struct Result {
    uint64_t rss_bytes = 0;  // when it began
    MappingSurvey::Result allocator, program;
    LiveSurvey live;
    uint64_t profiler_bytes = 0, main_stack_bytes = 0;
  };
  // These change seldom and are slow to find, so they are measured only when memory is unexplained.
  struct Rest {
    uint64_t thread_stack_bytes = 0, static_bytes = 0;
  };

  // Goes on with the survey, or begins one.
  void advance(const MemoryStatus& status, Slice& slice);
  [[nodiscard]] bool is_unfinished() const { return stage_ != Stage::done; }

  // Null unless the latest result still describes the process.
  [[nodiscard]] const Result* result_for(const MemoryStatus& status) const;
  // Each mappings::Site holds its part of that result, until the next survey begins.
  [[nodiscard]] bool has_site_sizes() const { return stage_ == Stage::done || stage_ >= Stage::stacks; }
  [[nodiscard]] const Rest& rest() const { return rest_; }

 private:
  enum class Stage : uint8_t { done, allocator, program, profiler, live, stacks, static_data };

  void begin(const MemoryStatus& status, PageProbe& probe);
  void finish_mappings(const MemoryStatus& status, PageProbe& probe);
  void finish_result(const MemoryStatus& status, PageProbe& probe);
  void step(const MemoryStatus& status, PageProbe& probe);

  Stage stage_ = Stage::done;
  ProbeMethod method_ = ProbeMethod::mincore;
  uint64_t probe_count_ = 1;
  MappingSurvey mappings_;
  OtherSurvey other_;
  Result growing_;
  std::optional<Result> result_;
  Rest rest_;
  uint64_t surveyed_rest_bytes_ = 0;
};

}  // namespace libstat
