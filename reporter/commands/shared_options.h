// The options that several commands take.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "reporter/commands/command_line.h"
#include "reporter/model/load.h"
#include "reporter/symbols/sites.h"

namespace libstat {

// An option whose value is one of a few words.
template <class Value>
CLI::Option* add_choice(CLI::App& command, const std::string& flags, Value& value,
                        const std::vector<std::pair<std::string, Value>>& choices,
                        const std::string& description) {
  const auto choose = [&value, choices](const std::string& chosen) {
    for (const auto& [word, meaning] : choices) {
      if (word == chosen) value = meaning;
    }
  };
  std::vector<std::string> words;
  words.reserve(choices.size());
  for (const auto& choice : choices) words.push_back(choice.first);
  return command.add_option_function<std::string>(flags, choose, description)
      ->check(CLI::IsMember(words).description(""))
      ->type_name(fmt::to_string(fmt::join(words, "|")));
}

template <class Value>
std::vector<std::pair<std::string, Value>> measure_choices() {
  std::vector<std::pair<std::string, Value>> choices;
  for (const MeasureInfo& measure : kMeasures)
    choices.emplace_back(measure.name, static_cast<Measure>(choices.size()));
  return choices;
}

inline void add_selection_options(CLI::App& command, Selection& selection) {
  CLI::Option* pid =
      command.add_option("--pid", selection.pid, "Only the process with this pid")->type_name("PID");
  command.add_option("--process", selection.process_id, "Only this entry of `statreport processes`")
      ->type_name("ID")
      ->excludes(pid);
}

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
