#include "reporter/compare/benchmark.h"

#include <fmt/format.h>

#include <algorithm>

#include "reporter/text/numbers.h"

namespace libstat {
namespace {

// However steady, a smaller difference may come from where code and data happen to lie.
constexpr Number kSmallestClearShare = 0.02L;
constexpr Number kSmallestClearBytes = 512 << 10;

// "mimalloc is fastest: 20% less time than glibc." Empty if the best is clear of none.
std::string best_contender(const std::vector<Contender>& contenders, std::vector<Number> Contender::*values,
                           Number smallest_difference, std::string_view best_at, std::string_view what) {
  std::vector<std::pair<Readings, std::string>> ranked;
  for (const Contender& contender : contenders) {
    if ((contender.*values).empty()) return "";
    ranked.emplace_back(Readings(contender.*values), contender.allocator);
  }
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.first.mean < b.first.mean; });
  const Readings& best = ranked[0].first;
  std::vector<std::string> level;
  std::vector<std::string> leads;
  for (const auto& [readings, name] : ranked) {
    const Number mean = readings.mean.value_or(0);
    const Number lead = mean - best.mean.value_or(0);
    if (lead > std::max(smallest_difference, kSmallestClearShare * mean) &&
        beyond_noise(best, readings).value_or(false)) {
      leads.push_back(fmt::format("{} less {} than {}", percent_text(lead / mean, 0), what, name));
    } else {
      level.push_back(name);
    }
  }
  if (leads.empty()) return "";
  const std::string winner = level[0];
  level.erase(level.begin());
  return fmt::format("{} is {}: {}{}{}.", winner, best_at, fmt::join(leads, ", "),
                     level.empty() ? "" : "; too close to call against ", fmt::join(level, " and "));
}

}  // namespace

std::string benchmark_verdict(const std::vector<Contender>& contenders) {
  if (contenders.size() < 2) return "";
  std::string time = best_contender(contenders, &Contender::wall_seconds, 0, "fastest", "time");
  const std::string memory =
      best_contender(contenders, &Contender::max_rss_bytes, kSmallestClearBytes, "smallest", "peak RSS");
  if (time.empty() && memory.empty()) return "no clear difference.";
  if (memory.empty()) return time;
  return (time.empty() ? "The times are too close to call." : time) + " " + memory;
}

}  // namespace libstat
