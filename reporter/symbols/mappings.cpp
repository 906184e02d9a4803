#include "reporter/symbols/mappings.h"

#include <algorithm>
#include <map>

#include "reporter/text/strings.h"

namespace libstat {
namespace {

bool holds_more(const MappingSite& a, const MappingSite& b) {
  return std::tie(a.resident_bytes, a.mapped_bytes, a.total_bytes) >
         std::tie(b.resident_bytes, b.mapped_bytes, b.total_bytes);
}

std::map<std::string, RankedMapping> mappings_by_line(const Process& process, Symbolizer& symbolizer) {
  std::vector<MappingSite> sites = process.stacks.mappings;
  std::stable_sort(sites.begin(), sites.end(), holds_more);
  std::map<std::string, RankedMapping> by_line;
  for (const MappingSite& site : sites) {
    const std::string line = frame_label(symbolizer.culprit(process.stacks, site.stack));
    RankedMapping& sum = by_line.try_emplace(line, RankedMapping{{site.stack}, &process}).first->second;
    sum.call_count += site.call_count;
    sum.total_bytes += site.total_bytes;
    sum.mapped_bytes += site.mapped_bytes;
    sum.resident_bytes += site.resident_bytes;
  }
  return by_line;
}

}  // namespace

std::vector<RankedMapping> rank_mappings(const Run& run, Symbolizer& symbolizer) {
  std::map<std::pair<std::string, std::string>, RankedMapping> by_program_and_line;
  for (const Process& process : run.processes) {
    for (const auto& [line, mapping] : mappings_by_line(process, symbolizer)) {
      RankedMapping& best =
          by_program_and_line.try_emplace({program_name(process.command), line}, mapping).first->second;
      if (holds_more(mapping, best)) best = mapping;
    }
  }
  std::vector<RankedMapping> ranked;
  ranked.reserve(by_program_and_line.size());
  for (const auto& [key, mapping] : by_program_and_line) ranked.push_back(mapping);
  std::stable_sort(ranked.begin(), ranked.end(), holds_more);
  return ranked;
}

}  // namespace libstat
