// Who started whom, who replaced whom, and which known processes were never recorded.
#pragma once

#include <optional>
#include <vector>

#include "reporter/read/live.h"
#include "reporter/read/trace.h"

namespace libstat {

// One program image. Links are indexes into the same list, where parents and predecessors come first.
struct Descent {
  const Image* image = nullptr;           // null if it was not recorded
  const RecordedChild* origin = nullptr;  // another image's record of its start
  const std::vector<std::string>* command = nullptr;
  ProcessIdentity identity;  // pid 0 for a shell that was not recorded
  std::optional<size_t> parent, predecessor, successor;
  size_t first = 0;                                 // the first image of its pid
  const format::ChildRecord* wait = nullptr;        // how its pid ended; in the last image only
  std::vector<const format::ChildRecord*> signals;  // sent to it, in order of time

  [[nodiscard]] bool is_fork() const { return image != nullptr && image->process.forked_from_id != 0; }
  [[nodiscard]] bool began_with(format::ChildEvent event) const {
    return origin != nullptr && origin->record.event == event;
  }
};

// The result points into the trace.
std::vector<Descent> trace_lineage(const Trace& trace);

}  // namespace libstat
