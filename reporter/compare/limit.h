// One `--max [PROGRAM:]KEY=LIMIT` of `statreport check`.
#pragma once

#include <string>

#include "reporter/compare/programs.h"

namespace libstat {

struct Limit {
  // Throws Error, naming the nearest key if the key is unknown.
  explicit Limit(const std::string& argument);

  [[nodiscard]] Number allowed(Number base) const;
  [[nodiscard]] bool is_relative() const { return kind != Kind::absolute; }
  [[nodiscard]] bool matches(const Program& candidate) const;

  enum class Kind { absolute, difference, share };  // 200MiB, +10MiB, +5%

  std::string program;  // a name or a shell pattern; empty for every program
  Figure figure{};
  Kind kind = Kind::absolute;
  Number amount = 0;
  std::string text;  // after the "="
};

// The limits that apply to a program. One that names it replaces one with a pattern, and that replaces one
// for every program, if they have the same key and are both relative or both absolute.
std::vector<Limit> limits_of(const Program& program, const std::vector<Limit>& limits);

}  // namespace libstat
