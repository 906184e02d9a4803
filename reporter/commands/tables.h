// The commands that print one table of a trace.
#pragma once

#include "reporter/model/load.h"
#include "reporter/symbols/sites.h"

namespace libstat {

// Without --limit, text has this many rows, and JSON has all.
inline constexpr size_t kDefaultTableRows = 10;
inline constexpr size_t kDefaultSiteRows = 20;

struct ListingOptions {
  std::string trace;
  Selection selection;
  bool json = false;
  std::optional<size_t> limit;  // 0 is all
  SymbolOptions symbols;
};

enum class TableKind { processes, threads, locks, memory, sizes, timeline };

struct TableOptions : ListingOptions {
  TableKind kind{};
};

struct SitesOptions : ListingOptions {
  Measure measure = Measure::peak;
  std::optional<Grouping> grouping;
  size_t caller_count = 2;
};

void print_table(const TableOptions& options);
void print_sites(const SitesOptions& options);

}  // namespace libstat
