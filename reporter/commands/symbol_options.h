#pragma once

#include "reporter/commands/command_line.h"
#include "reporter/symbols/options.h"

namespace libstat {

inline void add_symbol_options(CLI::App& command, SymbolOptions& options) {
  const std::string group = "Symbols";
  command.add_option("--sysroot", options.sysroot, "A directory with the recording machine's files")
      ->check(CLI::ExistingDirectory)
      ->group(group);
  command.add_option("--debug-dir", options.debug_dirs, "A directory of debug files or unstripped binaries")
      ->check(CLI::ExistingDirectory)
      ->allow_extra_args(false)
      ->group(group);
  command
      .add_flag("--debuginfod", options.debuginfod, "Fetch debug files from the servers in DEBUGINFOD_URLS")
      ->group(group);
  command
      .add_option("--skip", options.skip, "Blame the callers of this function, file or module; * is any text")
      ->type_name("PATTERN")
      ->allow_extra_args(false)
      ->group(group);
  const auto keep_wrappers = [&options] {
    options.skip_known_wrappers = false;
    options.runtime_lines = true;
  };
  command.add_flag_callback("--no-skip", keep_wrappers, "Keep standard-library and well-known wrappers")
      ->group(group);
}

}  // namespace libstat
