// Measures the resident part of the allocator's or the program's mappings.
#pragma once

#include "shim/memory/mappings.h"
#include "shim/memory/range_survey.h"

namespace libstat {

// Of the brk heap, which is the allocator's but for what the program took by sbrk itself. 0 if unknown.
inline uintptr_t break_start = 0;

class MappingSurvey {
 public:
  struct Result {
    uint64_t private_bytes = 0, shared_bytes = 0;
    uint64_t unprobed_bytes = 0;  // of address space so vast that probing it would take seconds
    uint64_t grain_bytes = 0;     // what one probe stands for; 0 if everything was probed
    bool has_failed = false;
  };

  void begin(bool of_allocator, const PageProbe& probe, uint64_t rss_bytes, uint64_t probe_count);
  // False once it is done.
  bool step(PageProbe& probe);

  [[nodiscard]] const Result& result() const { return result_; }

 private:
  void take_next_run(PageProbe& probe);

  Result result_;
  RangeSurvey range_;
  mappings::Owner owner_;
  uintptr_t next_address_ = 0, break_end_ = 0;
  bool is_of_allocator_ = false, is_sparse_ = false;
};

}  // namespace libstat
