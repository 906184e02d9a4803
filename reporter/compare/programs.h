// Which runs are of the same program.
#pragma once

#include <string>
#include <vector>

#include "reporter/compare/side.h"

namespace libstat {

using Repeats = std::vector<const Measurement*>;

struct Program {
  std::string name;
  std::vector<Repeats> sides;  // empty where a side does not have it
};

// The programs point into the sides.
struct Suites {
  explicit Suites(const std::vector<std::string>& paths);
  Suites(const Suites&) = delete;
  Suites& operator=(const Suites&) = delete;

  std::vector<Side> sides;
  std::vector<Program> programs;  // by name
  std::vector<std::string> remarks;
};

}  // namespace libstat
