// The views' tables, in the form that page/tables.js takes.
#pragma once

#include "reporter/render/json.h"
#include "reporter/symbols/sites.h"

namespace libstat {

// Processes, threads, locks and sizes, as far as the run has any.
Json page_tables(const Run& run, Symbolizer& symbolizer);

Json page_site_table(const Run& run, Symbolizer& symbolizer, const SiteRanking& ranking);

}  // namespace libstat
