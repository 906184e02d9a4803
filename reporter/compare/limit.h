// One `--max KEY=LIMIT` of `statreport check`.
#pragma once

#include <string>

#include "reporter/model/figures.h"

namespace libstat {

struct Limit {
  // Throws Error, naming the nearest key if the key is unknown.
  explicit Limit(const std::string& key_and_limit);

  [[nodiscard]] Number allowed(Number base) const;

  enum class Kind { absolute, difference, share };  // 200MiB, +10MiB, +5%

  Figure figure{};
  Kind kind = Kind::absolute;
  Number amount = 0;
  std::string text;  // after the "="
};

}  // namespace libstat
