#include "reporter/commands/table_commands.h"

#include <memory>

#include "reporter/commands/export.h"
#include "reporter/commands/shared_options.h"
#include "reporter/commands/tables.h"

namespace libstat {
namespace {

template <class Value>
std::vector<std::pair<std::string, Value>> measure_choices() {
  std::vector<std::pair<std::string, Value>> choices;
  for (const MeasureInfo& measure : kMeasures)
    choices.emplace_back(measure.name, static_cast<Measure>(choices.size()));
  return choices;
}

void add_limit_option(CLI::App& command, std::optional<size_t>& limit, size_t default_rows) {
  const std::string description =
      fmt::format("Rows to show, or 0 for all (default: {}; with --json, all)", default_rows);
  command.add_option("-n,--limit", limit, description)
      ->type_name("COUNT")
      ->check(CLI::Range(0, INT32_MAX).description(""));
}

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
  add_limit_option(command, options->limit, kDefaultTableRows);
  add_symbol_options(command, options->symbols);
}

void add_sites_command(CommandLine& line) {
  const auto options = std::make_shared<SitesOptions>();
  CLI::App& command =
      line.add("sites", "Rank the code that allocated",
               "  statreport sites trace.bin                  Who held the memory at the peak\n"
               "  statreport sites --by end trace.bin         What was never freed\n"
               "  statreport sites --by calls --group function --skip 'pool_*' trace.bin",
               [options] {
                 print_sites(*options);
                 return 0;
               });
  command.add_option("TRACE", options->trace, "The trace to read")->required();
  add_choice(command, "--by,--sort", options->measure, measure_choices<Measure>(),
             "What to rank by (default: peak)");
  add_choice(command, "--group", options->grouping,
             {{"stack", Grouping::stack},
              {"line", Grouping::line},
              {"function", Grouping::function},
              {"file", Grouping::file},
              {"module", Grouping::module}},
             "What makes one site (default: line; with --json, stack)");
  add_limit_option(command, options->limit, kDefaultSiteRows);
  command.add_option("--callers", options->caller_count, "Callers to show below each site (default: 2)")
      ->type_name("COUNT")
      ->check(CLI::Range(size_t{0}, Symbolizer::kMaxDepth).description(""));
  command.add_flag("--json", options->json, "Every figure of each site, with its stack");
  add_selection_options(command, options->selection);
  add_symbol_options(command, options->symbols);
}

void add_export_command(CommandLine& line) {
  const auto options = std::make_shared<ExportOptions>();
  CLI::App& command =
      line.add("export", "Write a page to look at, or another tool's input",
               "  statreport export --format html -o report.html trace.bin\n"
               "  statreport export --format pprof -o heap.pb.gz rank-*.bin\n"
               "  statreport export --format folded --by allocated trace.bin | flamegraph.pl > heap.svg\n"
               "  statreport export --format perfetto -o timeline.json trace.bin",
               [options] {
                 export_traces(*options);
                 return 0;
               });
  command.add_option("TRACE", options->traces, "The trace to read; pprof and folded add up several")
      ->required();
  add_choice(command, "-f,--format", options->format,
             {{"html", ExportFormat::html},
              {"pprof", ExportFormat::pprof},
              {"folded", ExportFormat::folded},
              {"perfetto", ExportFormat::perfetto}},
             "What to write")
      ->required();
  command.add_option("-o,--output", options->output, "Where to write it (default: standard output)")
      ->type_name("FILE");
  auto weights = measure_choices<std::optional<Weight>>();
  weights.emplace_back("wait", std::make_optional(Weight{}));
  add_choice(command, "--by", options->weight, weights, "What folded stacks count (default: peak)");
  add_selection_options(command, options->selection);
  add_symbol_options(command, options->symbols);
}

}  // namespace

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
  add_sites_command(line);
  add_export_command(line);
}

}  // namespace libstat
