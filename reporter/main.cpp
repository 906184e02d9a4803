#include <algorithm>

#include "reporter/commands/command_line.h"
#include "reporter/commands/report_commands.h"
#include "reporter/commands/view_commands.h"
#include "reporter/files.h"
#include "reporter/version.h"

namespace libstat {
namespace {

// Options before a command's name are the command's too, as in `statreport --json sites trace.bin`.
void move_command_first(CommandLine& line) {
  for (size_t i = 1; i < line.words.size() && std::string_view(line.words[i]) != "--"; i++) {
    const std::string word = line.words[i];
    const auto is_named = [&](CLI::App* command) { return command->get_name() == word; };
    if (!line.app.get_subcommands(is_named).empty()) {
      std::rotate(&line.words[1], &line.words[i], &line.words[i] + 1);
      return;
    }
    const CLI::Option* option = word.starts_with('-') ? line.app.get_option_no_throw(word) : nullptr;
    if (option != nullptr && option->get_items_expected_min() > 0) i++;
  }
}

int run_command_line(CommandLine& line) {
  line.app.name("statreport");
  line.app.description("Explains a trace that libstat.so recorded: memory, threads and time.");
  line.app.set_version_flag("--version", std::string("statreport ") + kVersion);
  line.app.require_subcommand(0, 1);
  line.app.footer(
      "Examples:\n"
      "  statreport run -- ./prog          Record a program and summarise it\n"
      "  LD_PRELOAD=libstat.so ./prog      Record it into trace.bin\n"
      "  statreport trace.bin              Summarise a trace, finished or not\n"
      "  statreport sites --help           Describe a command");
  add_report_commands(line);
  add_view_commands(line);
  move_command_first(line);
  try {
    line.app.parse(static_cast<int>(line.words.size()), line.words.data());
  } catch (const CLI::Success& help_or_version) {
    return line.app.exit(help_or_version);
  }
  return line.action();
}

}  // namespace
}  // namespace libstat

// The shim stays out of a program that exports this, so statreport never pushes aside the trace it is to
// read.
extern "C" const char libstat_do_not_record = 1;

int main(int argc, char** argv) {
  int failure_status = 2;
  try {
    libstat::CommandLine line{{argv, static_cast<size_t>(argc)}, failure_status};
    return libstat::run_command_line(line);
  } catch (const CLI::ParseError& error) {
    libstat::remark(std::string(error.what()) + "; see --help");
  } catch (const std::exception& error) {
    libstat::remark(error.what());
  }
  return failure_status;
}
