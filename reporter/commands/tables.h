// The commands that print one table of a trace.
#pragma once

#include "reporter/model/load.h"
#include "reporter/symbols/options.h"

namespace libstat {

enum class TableKind { processes, threads, locks, memory, sizes, timeline };

struct TableOptions {
  TableKind kind{};
  std::string trace;
  Selection selection;
  bool json = false;
  std::optional<size_t> limit;  // by default, a screenful as text and all as JSON; 0 is all
  SymbolOptions symbols;
};

void print_table(const TableOptions& options);

}  // namespace libstat
