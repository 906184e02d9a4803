// One side of a comparison: a trace, saved JSON, a nofib log, or a directory of those.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reporter/model/run.h"

namespace libstat {

enum class Origin { trace, json, log };

// One run of one program.
struct Measurement {
  Origin origin = Origin::trace;
  std::string path;
  std::vector<std::string> command;
  Figures figures;
  std::optional<Number> binary_bytes;  // only a log has it
  std::vector<Note> notes;
  End end;                // of the first pid
  bool has_ended = true;  // as far as anything saw

  // Why the figure falls short of a whole run's, if it does.
  [[nodiscard]] std::optional<std::string> why_partial(Figure figure) const;
};

struct Side {
  std::string path;
  std::vector<Measurement> runs;  // never empty
  std::vector<std::string> remarks;
  // Each names a report, or a part of one, that could not be read, and gives the cause.
  std::vector<std::string> unreadable{};
};

Side read_side(const std::string& path);

Measurement measurement_of(const Run& run, Origin origin);

}  // namespace libstat
