// `statreport sites`.
#pragma once

#include "reporter/symbols/sites.h"
#include "reporter/text/terminal.h"

namespace libstat {

// How much of the exact figure the sites explain, and how sure that is.
std::string site_coverage_text(const SiteRanking& ranking);

// What a reader must know to trust the ranking: what is missing from it, and why.
std::vector<Note> site_notes(const Run& run, const SiteRanking& ranking);

// `limit` is the most sites to list, and `caller_count` the most callers to show below each.
std::string render_sites(const Run& run, Symbolizer& symbolizer, const SiteQuery& query, size_t limit,
                         size_t caller_count, const Terminal& terminal);
std::string render_sites_json(const Run& run, Symbolizer& symbolizer, const SiteQuery& query, size_t limit);

}  // namespace libstat
