// `statreport sites`.
#pragma once

#include "reporter/render/json.h"
#include "reporter/symbols/sites.h"
#include "reporter/text/terminal.h"

namespace libstat {

struct SitesView {
  std::optional<size_t> limit;  // by default, 20 as text and all as JSON; 0 is all
  size_t caller_count = 2;      // shown below each site, as text
};

// An array of {"function", "file", "line", "module", "inlined"}. An unknown function is "module+offset".
Json stack_json(const Stack& stack);

// How much of the exact figure the sites explain, and how sure that is.
std::string site_coverage_text(const SiteRanking& ranking);

// What a reader must know to trust the ranking: what is missing from it, and why.
std::vector<Note> site_notes(const Run& run, const SiteRanking& ranking);

std::string render_sites(const Run& run, Symbolizer& symbolizer, const SiteQuery& query,
                         const SitesView& view, const Terminal& terminal);
std::string render_sites_json(const Run& run, Symbolizer& symbolizer, const SiteQuery& query,
                              const SitesView& view);

}  // namespace libstat
