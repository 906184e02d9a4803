#include "reporter/symbols/mappings.h"

#include <algorithm>
#include <map>

#include "reporter/text/strings.h"

namespace libstat {
namespace {

// A site that is too sparse to probe may hold anything, so it goes first.
bool holds_more(const MappingSite& a, const MappingSite& b) {
  const auto rank = [](const MappingSite& site) {
    return std::tuple(site.resident_bytes.value_or(UINT64_MAX), site.mapped_bytes, site.total_bytes);
  };
  return rank(a) > rank(b);
}

std::map<std::string, RankedMapping> mappings_by_callers(const Process& process, Symbolizer& symbolizer,
                                                         size_t depth) {
  std::vector<MappingSite> sites = process.stacks.mappings;
  std::stable_sort(sites.begin(), sites.end(), holds_more);
  std::map<std::string, RankedMapping> by_callers;
  for (const MappingSite& site : sites) {
    std::string callers;
    for (const Frame* frame : symbolizer.stack(process.stacks, site.stack, depth))
      callers += frame_label(frame) + '\n';
    RankedMapping& sum = by_callers.try_emplace(callers, RankedMapping{{site.stack}, &process}).first->second;
    sum.call_count += site.call_count;
    sum.total_bytes += site.total_bytes;
    sum.mapped_bytes += site.mapped_bytes;
    sum.resident_bytes = sum.resident_bytes && site.resident_bytes
                             ? std::optional(*sum.resident_bytes + *site.resident_bytes)
                             : std::nullopt;
  }
  return by_callers;
}

}  // namespace

std::vector<RankedMapping> rank_mappings(const Run& run, Symbolizer& symbolizer, size_t depth) {
  std::map<std::pair<std::string, std::string>, RankedMapping> by_program_and_callers;
  for (const Process& process : run.processes) {
    for (const auto& [callers, mapping] : mappings_by_callers(process, symbolizer, depth)) {
      RankedMapping& best =
          by_program_and_callers.try_emplace({program_name(process.command), callers}, mapping).first->second;
      if (holds_more(mapping, best)) best = mapping;
    }
  }
  std::vector<RankedMapping> ranked;
  ranked.reserve(by_program_and_callers.size());
  for (const auto& [key, mapping] : by_program_and_callers) ranked.push_back(mapping);
  std::stable_sort(ranked.begin(), ranked.end(), holds_more);
  return ranked;
}

}  // namespace libstat
