// Words and orders that the terminal's tables and the exports share.
#pragma once

#include "reporter/model/run.h"
#include "reporter/symbols/symbolizer.h"

namespace libstat {

// "exited with 0", "killed by SIGKILL", "replaced by exec", "running" or "end unknown".
std::string end_text(const End& end);

std::string_view sync_kind_name(format::SyncKind kind);

// Whether a wait of this kind means that threads got in each other's way, rather than had nothing to do.
// A futex may be either.
bool is_contention(format::SyncKind kind);

// Its symbol, or else its address.
std::string lock_name(const Stacks& stacks, const Lock& lock, Symbolizer& symbolizer);

// "0", "16 - 31", "8,589,934,592 and more".
std::string size_class_text(const SizeClass& size_class);

struct TreeRow {
  const Process* process;
  size_t depth;
};

// Each process is followed by its children, and then by the image that replaced it.
std::vector<TreeRow> process_tree(const Run& run);

}  // namespace libstat
