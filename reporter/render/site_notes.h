// How far a ranking of sites can be trusted.
#pragma once

#include "reporter/symbols/sites.h"

namespace libstat {

// How much of the exact figure the sites explain, and how sure that is.
std::string site_coverage_text(const SiteRanking& ranking);

// What a reader must know to trust the ranking: what is missing from it, and why.
std::vector<Note> site_notes(const Run& run, const SiteRanking& ranking);

// As figure_text, for a figure that may be negative.
std::string signed_text(Unit unit, Number value);

}  // namespace libstat
