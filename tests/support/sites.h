// For tests of `statreport sites --json`.
#pragma once

#include "tests/support/test.h"

namespace libstat::test {

inline Options with_stacks(const std::string& mode) {
  return {.env = {{"LIBSTAT_STACKS", mode}}};
}

// The site with the given name, or null.
inline Json site_named(const Json& report, const std::string& name) {
  for (const Json& site : report.at("sites")) {
    if (site.at("name") == name) return site;
  }
  return {};
}

// For each innermost function, the sum of a figure over its sites, unless that is 0.
inline std::map<std::string, uint64_t> by_function(const Json& report, const std::string& key) {
  std::map<std::string, uint64_t> sums;
  for (const Json& site : report.at("sites")) {
    if (site.at(key) != 0) sums[site.at("stack").at(0).at("function")] += site.at(key).get<uint64_t>();
  }
  return sums;
}

}  // namespace libstat::test
