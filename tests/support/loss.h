// How a report owns up to what it could not count.
#pragma once

#include "tests/support/test.h"

namespace libstat::test {

// Whether one of a report's notes says that `key`, such as "heap.allocated_bytes", may be too low.
inline bool is_partial(const Json& notes, const std::string& key) {
  return std::ranges::any_of(notes, [&](const Json& note) {
    return std::ranges::any_of(
        note.at("partial"), [&](const Json& prefix) { return key.starts_with(prefix.get<std::string>()); });
  });
}

// Whether statreport refuses a trace, and names it.
inline bool is_refused(const std::string& trace) {
  const Outcome outcome = statreport({"--json", trace});
  return outcome.status == 2 && outcome.out.empty() && contains(outcome.err, trace);
}

}  // namespace libstat::test
