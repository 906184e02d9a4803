// How a command joins the command line. CLI11 is slow to compile, so the files that include this only
// declare options, and call plain functions to do the work.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <span>
#include <string>
#include <utility>

namespace libstat {

// Runs once the whole line is parsed, and returns the exit status. It owns its options, by shared_ptr.
using Action = std::function<int()>;

struct CommandLine {
  std::span<char*> words;
  int& failure_status;  // what an error exits with
  CLI::App app{};
  Action action{};  // of `statreport TRACE`, until parsing meets a command

  // `examples` is indented lines, for the end of --help.
  CLI::App& add(const std::string& name, const std::string& description, const std::string& examples,
                Action command_action) {
    CLI::App& command = *app.add_subcommand(name, description);
    command.footer("Examples:\n" + examples);
    command.callback([this, chosen = std::move(command_action)] { action = chosen; });
    return command;
  }
};

}  // namespace libstat
