// `statreport sites`. Its options are in sites_command.cpp.
#pragma once

#include "reporter/symbols/sites.h"
#include "reporter/text/table.h"
#include "reporter/views/view.h"

namespace libstat {

inline constexpr size_t kDefaultCallerCount = 2;

// Adds a line below the site's row for each caller.
void add_callers(Table& table, const ViewRequest& request, const Site& site, size_t caller_count);

// The sites that add to the ranking's measure, each with up to `caller_count` callers.
Table site_table(const ViewRequest& request, const SiteRanking& ranking, Grouping grouping,
                 size_t caller_count);
std::string render_sites(const ViewRequest& request, const SiteQuery& query, size_t caller_count);

// One site, with its figures and its stack, and the schema of that.
Json site_json(const ViewRequest& request, const Site& site);
Json site_schema();

void write_sites_json(const ViewRequest& request, const SiteQuery& query, JsonWriter& writer);
Json sites_schema();

}  // namespace libstat
