#include <unistd.h>

#include <cstdio>
#include <memory>

#include "reporter/commands/command_line.h"
#include "reporter/commands/sites.h"
#include "reporter/files.h"
#include "reporter/render/json.h"
#include "reporter/render/summary.h"
#include "reporter/text/strings.h"
#include "reporter/version.h"

namespace libstat {
namespace {

constexpr int kBadUsageOrInput = 2;

void add_summary(CommandLine& line) {
  struct Options {
    std::string trace;
    Selection selection;
    bool json = false;
  };
  const auto options = std::make_shared<Options>();
  line.app.add_option("TRACE", options->trace, "The trace to summarise");
  line.app.add_flag("--json", options->json, "Every figure, as JSON");
  add_selection_options(line.app, options->selection);
  line.action = [options] {
    const Run run = load_run(options->trace, options->selection);
    write_stdout(options->json ? render_json(run) : render_summary(run, Terminal::of(STDOUT_FILENO)));
    return 0;
  };
}

int run_command_line(int argc, char** argv) {
  CommandLine line;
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
  add_summary(line);
  add_site_commands(line);
  try {
    line.app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return line.app.exit(help_or_version);
  }
  return line.action();
}

int fail(const std::string& message) {
  std::fprintf(stderr, "statreport: %s\n", printable(message).c_str());
  return kBadUsageOrInput;
}

}  // namespace
}  // namespace libstat

int main(int argc, char** argv) {
  try {
    return libstat::run_command_line(argc, argv);
  } catch (const CLI::ParseError& error) {
    return libstat::fail(std::string(error.what()) + "; see --help");
  } catch (const std::exception& error) {
    return libstat::fail(error.what());
  }
}
