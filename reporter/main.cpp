#include <algorithm>
#include <memory>

#include "reporter/commands/command_line.h"
#include "reporter/commands/report_commands.h"
#include "reporter/commands/sites.h"
#include "reporter/commands/symbol_options.h"
#include "reporter/commands/tables.h"
#include "reporter/files.h"
#include "reporter/version.h"

namespace libstat {
namespace {

void add_table_command(CommandLine& line, TableKind kind, const std::string& name,
                       const std::string& description, const std::string& example) {
  const auto options = std::make_shared<TableOptions>();
  options->kind = kind;
  const std::string call = "  statreport " + name;
  CLI::App& command =
      line.add(name, description, call + " trace.bin\n" + call + " " + example + " trace.bin", [options] {
        print_table(*options);
        return 0;
      });
  command.add_option("TRACE", options->trace, "The trace to read")->required();
  command.add_flag("--json", options->json, "The same as JSON, with nothing left out");
  add_selection_options(command, options->selection);
  if (kind != TableKind::locks && kind != TableKind::memory) return;
  command
      .add_option("-n,--limit", options->limit, "Rows to show, or 0 for all (default: 10; with --json, all)")
      ->type_name("COUNT")
      ->check(CLI::Range(0, INT32_MAX).description(""));
  add_symbol_options(command, options->symbols);
}

void add_table_commands(CommandLine& line) {
  using enum TableKind;
  add_table_command(line, processes, "processes", "The process tree, with each one's memory, time and ending",
                    "--json");
  add_table_command(line, threads, "threads", "Each thread's CPU time, waits and allocations", "--pid 4121");
  add_table_command(line, locks, "locks", "The contended locks, longest wait first, and then idle waits",
                    "--limit 3");
  add_table_command(line, memory, "memory", "Where RSS went, and the code that mapped memory", "--process 2");
  add_table_command(line, sizes, "sizes", "Allocations by size", "--json");
  add_table_command(line, timeline, "timeline", "The heap and RSS over time", "--json");
}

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
  add_table_commands(line);
  add_site_commands(line);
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
