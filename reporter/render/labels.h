// Words and orders that the terminal's tables and the exports share.
#pragma once

#include "reporter/model/run.h"

namespace libstat {

// "exited with 0", "killed by SIGKILL", "replaced by exec", "running" or "end unknown".
std::string end_text(const End& end);

// "0", "16 - 31", "8,589,934,592 and more".
std::string size_class_text(const SizeClass& size_class);

struct TreeRow {
  const Process* process;
  size_t depth;
};

// Each process is followed by its children, and then by the image that replaced it.
std::vector<TreeRow> process_tree(const Run& run);

}  // namespace libstat
