#include "reporter/compare/changed_sites.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "reporter/files.h"
#include "reporter/model/load.h"

namespace libstat {
namespace {

constexpr size_t kMostChangedSites = 5;

std::optional<Measure> measure_behind(Figure figure) {
  using enum Figure;
  switch (figure) {
    case allocated_bytes:
    case freed_bytes:
      return Measure::allocated;
    case allocation_count:
    case free_count:
    case small_call_count:
      return Measure::calls;
    case end_live_bytes:
      return Measure::end;
    case max_live_bytes:
    case average_live_bytes:
    case large_max_live_bytes:
    case max_rss_bytes:
    case largest_process_rss_bytes:
      return Measure::peak;
    case max_slop_bytes:
      return Measure::slop;
    default:
      return std::nullopt;
  }
}

struct NamedSite {
  std::string label;
  Estimate estimate{};
};

struct NamedSites {
  std::map<std::string, NamedSite> by_key;
  bool all_named = true;
};

std::optional<NamedSites> named_sites(const Repeats& repeats, Measure measure, const SymbolOptions& options,
                                      std::vector<std::string>& remarks) {
  const auto trace = std::find_if(repeats.begin(), repeats.end(),
                                  [](const Measurement* run) { return is_trace_file(run->path); });
  if (trace == repeats.end()) return std::nullopt;
  const Run run = load_run((*trace)->path);
  if (why_no_sites(run)) return std::nullopt;
  Symbolizer symbolizer(options);
  const SiteRanking ranking =
      rank_sites(run, symbolizer, {.measure = measure, .grouping = Grouping::function});
  NamedSites named;
  for (const Site& site : ranking.sites) {
    const bool has_place = site.culprit != nullptr && site.culprit->function;
    named.by_key[site.key] = {has_place ? frame_label(site.culprit) : site.key, measured(site, measure)};
  }
  if (ranking.peak_process != nullptr && measure == Measure::peak) {
    remarks.push_back(run.path + ": its sites are those at the peak of its largest process");
  }
  for (const Note& note : symbolizer.notes()) {
    if (note.code == "module_changed" || note.code == "module_missing") named.all_named = false;
    remarks.push_back(run.path + ": " + note.message);
  }
  return named;
}

}  // namespace

std::optional<ChangedSites> changed_sites(const Program& program, size_t side, Figure figure,
                                          const SymbolOptions& options, bool growth_only,
                                          std::vector<std::string>& remarks) {
  const std::optional<Measure> measure = measure_behind(figure);
  if (!measure) return std::nullopt;
  auto before = named_sites(program.sides[0], *measure, options, remarks);
  auto after = before ? named_sites(program.sides[side], *measure, options, remarks) : std::nullopt;
  if (!before || !after) return std::nullopt;

  // A site that has no match may only have lost its name, with a binary that was rebuilt.
  if (before->all_named && after->all_named) {
    for (const auto& [key, site] : before->by_key) after->by_key.try_emplace(key, NamedSite{site.label});
  }
  ChangedSites changed{*measure, side, {}};
  for (const auto& [key, site] : after->by_key) {
    const bool is_known = before->by_key.contains(key) || (before->all_named && after->all_named);
    const Estimate& earlier = before->by_key[key].estimate;
    const SiteChange change{site.label, is_known ? std::optional<double>(earlier.value) : std::nullopt,
                            static_cast<double>(site.estimate.value),
                            std::hypot(earlier.margin(), site.estimate.margin())};
    if ((growth_only ? change.change() : std::abs(change.change())) > change.margin)
      changed.sites.push_back(change);
  }
  std::stable_sort(changed.sites.begin(), changed.sites.end(), [](const SiteChange& a, const SiteChange& b) {
    return std::abs(a.change()) > std::abs(b.change());
  });
  changed.sites.resize(std::min(changed.sites.size(), kMostChangedSites));
  return changed;
}

}  // namespace libstat
