#pragma once

#include <string>
#include <vector>

namespace libstat {

struct SymbolOptions {
  std::string sysroot;                  // holds the recording machine's files
  std::vector<std::string> debug_dirs;  // searched before /usr/lib/debug
  bool debuginfod = false;              // ask the servers in DEBUGINFOD_URLS
  std::vector<std::string> skip;        // shell patterns for more wrappers, by function, file or module
  bool skip_known_wrappers = true;
  // Inflating libc's debug file takes longer than all the rest of a report, for lines that are rarely wanted.
  bool runtime_lines = false;
};

}  // namespace libstat
