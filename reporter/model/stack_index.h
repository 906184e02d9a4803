#pragma once

#include "reporter/model/stacks.h"
#include "reporter/read/trace.h"

namespace libstat {

// Turns the trace's ids into indexes. An id that names nothing becomes "none".
class StackIndex {
 public:
  // Fills in the modules and frames of `stacks`.
  StackIndex(const Image& image, Stacks& stacks);

  [[nodiscard]] Address address(const format::Location& location) const;
  [[nodiscard]] StackId stack(uint64_t frame_id) const;
  // Empty unless exactly one of the recorded modules ever lay there.
  [[nodiscard]] std::optional<Address> run_time_address(uint64_t value) const;

 private:
  struct IdRun {
    uint64_t first_id;
    size_t count, first_index;
  };

  std::vector<std::optional<uint32_t>> module_of_id_;
  std::vector<IdRun> runs_;
  std::span<const format::ModuleRangeRecord> ranges_;
};

}  // namespace libstat
