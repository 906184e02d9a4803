#include "reporter/commands/sites.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <memory>

#include "reporter/commands/export.h"
#include "reporter/commands/symbol_options.h"
#include "reporter/files.h"
#include "reporter/render/sites.h"

namespace libstat {
namespace {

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

struct SitesOptions {
  std::string trace;
  Selection selection;
  SymbolOptions symbols;
  Measure measure = Measure::peak;
  std::optional<Grouping> grouping;
  SitesView view;
  bool json = false;
};

int show_sites(const SitesOptions& options) {
  const Run run = load_run(options.trace, options.selection);
  require_sites(run);
  Symbolizer symbolizer(options.symbols);
  // A reader wants each line once; a script can group whole stacks in any way.
  const SiteQuery query{options.measure,
                        options.grouping.value_or(options.json ? Grouping::stack : Grouping::line)};
  write_stdout(options.json
                   ? render_sites_json(run, symbolizer, query, options.view)
                   : render_sites(run, symbolizer, query, options.view, Terminal::of(STDOUT_FILENO)));
  return 0;
}

void add_sites_command(CommandLine& line) {
  const auto options = std::make_shared<SitesOptions>();
  CLI::App& command =
      line.add("sites", "Rank the code that allocated",
               "  statreport sites trace.bin                  Who held the memory at the peak\n"
               "  statreport sites --by end trace.bin         What was never freed\n"
               "  statreport sites --by calls --group function --skip 'pool_*' trace.bin",
               [options] { return show_sites(*options); });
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
  command
      .add_option("-n,--limit", options->view.limit,
                  "Sites to show, or 0 for all (default: 20; with --json, all)")
      ->type_name("COUNT")
      ->check(CLI::Range(0, INT32_MAX).description(""));
  command.add_option("--callers", options->view.caller_count, "Callers to show below each site (default: 2)")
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

void add_site_commands(CommandLine& line) {
  add_sites_command(line);
  add_export_command(line);
}

}  // namespace libstat
