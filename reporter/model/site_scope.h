// Narrows a run's sites to some threads, and reads them at chosen moments.
#pragma once

#include "reporter/model/run_sites.h"

namespace libstat {

struct When {
  enum class Kind { time, peak, end } kind = Kind::time;
  double seconds = 0;  // since the run began
};

// "peak", "end", or a time such as "2.5s", "90m" or "3h".
std::optional<When> parse_when(std::string_view text);

struct SiteScope {
  std::optional<When> at;             // fills in live_bytes
  std::optional<When> from;           // with `at`, fills in earlier_bytes and growth_variance
  std::optional<std::string> thread;  // a tid, or a shell pattern for names
};

struct ScopeOutcome {
  // The moments that were really used.
  std::optional<Number> at_seconds, from_seconds;
  bool lacks_histories = false;   // some small sites read as 0 at those moments
  bool has_shared_sites = false;  // which may hold blocks of the chosen threads
};

// The totals become those that the remaining sites are part of, or unknown. Throws Error if the trace cannot
// answer.
ScopeOutcome apply_scope(const Run& run, const SiteScope& scope, RunSites& gathered);

}  // namespace libstat
