#include "reporter/commands/view_commands.h"

#include <unistd.h>

#include <memory>

#include "reporter/commands/export.h"
#include "reporter/commands/shared_options.h"
#include "reporter/files.h"
#include "reporter/symbols/locks.h"
#include "reporter/views/view.h"

namespace libstat {
namespace {

struct ViewOptions {
  std::string trace;
  Selection selection;
  bool json = false;
  std::optional<size_t> limit;  // 0 is all
  SymbolOptions symbols;
};

void print_view(const View& view, const ViewOptions& options) {
  if (view.prepare) view.prepare(options.trace, options.selection);
  const Run run = with_futex_locks(load_run(options.trace, options.selection), options.symbols);
  Symbolizer symbolizer(options.symbols);
  const size_t limit = options.limit.value_or(options.json ? 0 : view.default_row_count.value_or(0));
  const ViewRequest request{run, symbolizer, limit == 0 ? SIZE_MAX : limit, Terminal::of(STDOUT_FILENO)};
  if (!options.json) return write_stdout(view.text(request));
  JsonWriter writer;
  view.json(request, writer);
  write_stdout(std::move(writer).finish());
}

void add_view_command(CommandLine& line, const View& view) {
  const auto options = std::make_shared<ViewOptions>();
  CLI::App& command = line.add(view.name, view.description, view.examples, [view, options] {
    print_view(view, *options);
    return 0;
  });
  command.add_option("TRACE", options->trace, "The trace to read")->required();
  if (view.add_options) view.add_options(command);
  command.add_flag("--json", options->json, "The same as JSON, with nothing left out");
  add_selection_options(command, options->selection);
  if (!view.default_row_count) return;
  const std::string description =
      fmt::format("Rows to show, or 0 for all (default: {}; with --json, all)", *view.default_row_count);
  command.add_option("-n,--limit", options->limit, description)
      ->type_name("COUNT")
      ->check(CLI::Range(0, INT32_MAX).description(""));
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

void add_view_commands(CommandLine& line) {
  line.add("schema", "The JSON Schema of --json", "  statreport schema > statreport.schema.json", [] {
    write_stdout(render_json_schema());
    return 0;
  });
  for (const View& view : all_views()) add_view_command(line, view);
  add_export_command(line);
}

}  // namespace libstat
