// Measures the anonymous memory that is in no mapping of the program's or the allocator's.
#pragma once

#include "shim/format/mappings.h"
#include "shim/memory/range_survey.h"
#include "shim/trace/thread.h"

namespace libstat {

// Those that are loaded by now stay for good, so their headers are safe to read at any time.
void note_startup_objects();

class OtherSurvey {
 public:
  enum class Part : uint8_t { profiler, stacks, static_data };

  void begin(Part part, const PageProbe& probe, uint64_t most_bytes, uint64_t probe_count);
  // False once it is done.
  bool step(PageProbe& probe);

  [[nodiscard]] uint64_t resident_bytes() const { return resident_bytes_; }

 private:
  // Each is false after the last.
  bool take_own_mapping();
  bool take_stack();
  bool take_object(const PageProbe& probe);

  Part part_ = Part::profiler;
  RangeSurvey range_;
  uint64_t most_bytes_ = 0, probe_count_ = 1;
  uint64_t resident_bytes_ = 0;
  const format::OwnMappings* own_page_ = nullptr;
  const Thread* thread_ = nullptr;
  const void* object_address_ = nullptr;
  size_t index_ = 0;
};

}  // namespace libstat
