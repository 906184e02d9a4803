#include "reporter/commands/report_commands.h"

#include <unistd.h>

#include <memory>

#include "reporter/commands/bench.h"
#include "reporter/commands/check.h"
#include "reporter/commands/compare.h"
#include "reporter/commands/run.h"
#include "reporter/commands/shared_options.h"
#include "reporter/files.h"

namespace libstat {
namespace {

void add_report_options(CLI::App& command, ReportOptions& options) {
  const std::string group = "Report";
  const auto choose = [&options](ReportFormat format) {
    if (options.format != ReportFormat::summary && options.format != format) {
      throw CLI::ValidationError("choose one of --json, -s, -S, -t, -j, -x and --nofib");
    }
    options.format = format;
  };
  const auto add_format = [&](const char* flag, ReportFormat format, const char* description) {
    command
        .add_flag_callback(
            flag, [choose, format] { choose(format); }, description)
        ->group(group);
  };
  add_format("--json", ReportFormat::json, "Every figure, as JSON");
  add_format("-s", ReportFormat::ghc_summary, "GHC's +RTS -s");
  add_format("-S", ReportFormat::ghc_samples, "GHC's +RTS -S: a row for each sample, then -s");
  add_format("-t", ReportFormat::ghc_one_line, "GHC's +RTS -t: one line");
  command
      .add_flag("--machine-readable", options.machine_readable,
                "With -t: every figure of -s, for Haskell's read")
      ->group(group);
  command.add_flag("--internal-counters", options.internal_counters, "With -s, -S or -t: spins and yields")
      ->group(group);
  add_format("-j", ReportFormat::perf_json, "perf stat's JSON lines");
  command.add_option("-x", options.separator, "perf stat's CSV, with this separator")
      ->each([choose](const std::string&) { choose(ReportFormat::perf_csv); })
      ->type_name("SEP")
      ->group(group);
  command.add_option("-I", options.interval_ms, "With -j or -x: the change in each interval")
      ->check(CLI::Range(1, INT32_MAX).description(""))
      ->type_name("MS")
      ->group(group);
  command.add_flag("--per-thread", options.per_thread, "With -j or -x: each thread's counts")->group(group);
  add_format("--nofib", ReportFormat::nofib, "A log for nofib-analyse");
  command.add_option("--report", options.report_path, "Write the report to this file; - is stdout")
      ->type_name("FILE")
      ->group(group);
  add_symbol_options(command, options.symbols);
}

// From the program's name on, the words are the program's own, with or without "--" before them.
void add_program(const CommandLine& line, CLI::App& command, std::vector<std::string>& words) {
  // CLI11 would read a word such as "[a,b]" as a list, so it only tells how many there are.
  const auto take_words = [&line, &command, &words](const CLI::results_t&) {
    const auto& parsed = command.parse_order();
    const auto count = std::count(parsed.begin(), parsed.end(), command.get_option("COMMAND"));
    words.assign(line.words.end() - count, line.words.end());
    return true;
  };
  command.add_option("COMMAND", take_words, "The program and its arguments")
      ->expected(1, -1)
      ->allow_extra_args();
  command.positionals_at_end();
}

void add_trace_report(CommandLine& line) {
  struct Options {
    std::vector<std::string> traces;
    Selection selection;
    ReportOptions report;
  };
  const auto options = std::make_shared<Options>();
  line.app.add_option("TRACE", options->traces, "The trace to report on; several give their spread")
      ->type_name("");
  add_selection_options(line.app, options->selection);
  add_report_options(line.app, options->report);
  line.action = [options] {
    if (options->traces.empty())
      throw Error("name a trace, or record one with: statreport run -- ./prog; see --help");
    const std::string& first = options->traces.front();
    if (first.find_first_of("./") == std::string::npos && access(first.c_str(), F_OK) != 0)
      throw Error(first + ": No such file or directory, and no such command; --help lists the commands");
    check_report_options(options->report, options->traces);
    std::vector<Run> runs;
    for (const std::string& trace : options->traces) runs.push_back(load_run(trace, options->selection));
    write_report(options->report, std::move(runs), STDOUT_FILENO);
    return 0;
  };
}

void add_run(CommandLine& line) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App& command = line.add("run", "Record a program, and report on it to stderr",
                               "  statreport run -- ./prog --its-flag\n"
                               "  statreport run -o %e.bin --allocator mimalloc -- ./prog\n"
                               "  statreport run -t --machine-readable --report stats.txt -- ./prog",
                               [options] { return run_and_report(*options); });
  command.preparse_callback([&line](size_t) { line.failure_status = kRunFailed; });
  command
      .add_option("-o,--output", options->record.output,
                  "The trace (trace.bin); %p is the pid, %h the host, %e the program")
      ->type_name("FILE");
  command.add_option("--stacks", options->record.stacks, "auto, all, off, or the mean bytes between samples")
      ->type_name("MODE");
  command
      .add_flag("--leaks", options->record.leaks,
                "Scan each process as it exits for memory that nothing points to")
      ->excludes("--stacks");
  command.add_flag("--no-children", options->record.no_children, "Record only the first pid");
  command.add_flag("--no-args", options->record.no_arguments,
                   "Record programs' names without their arguments");
  command
      .add_option("--allocator", options->allocator,
                  "Run on glibc, mimalloc, jemalloc, tcmalloc or a library's path")
      ->type_name("NAME");
  add_report_options(command, options->report);
  add_program(line, command, options->command);
}

void add_compare(CommandLine& line) {
  const auto options = std::make_shared<CompareOptions>();
  CLI::App& command = line.add("compare", "Runs or suites side by side",
                               "  statreport compare old.bin new.bin\n"
                               "  statreport compare --format markdown base/ new/\n"
                               "  statreport compare nofib-base.log nofib-new.log",
                               [options] {
                                 print_comparison(*options);
                                 return 0;
                               });
  command.add_option("SIDE", options->sides, "A trace, saved JSON, a nofib log, or a directory of them")
      ->type_name("");
  using enum CompareFormat;
  const std::vector<std::pair<std::string, CompareFormat>> formats{
      {"text", text}, {"markdown", markdown}, {"csv", csv}, {"json", json}};
  add_choice(command, "--format", options->format, formats, "How to write it");
  for (const auto& [word, format] : std::span(formats).subspan(1)) {
    const auto choose = [options, chosen = format] { options->format = chosen; };
    command.add_flag_callback("--" + word, choose, "The same as --format " + word);
  }
  add_symbol_options(command, options->symbols);
}

void add_check(CommandLine& line) {
  const auto options = std::make_shared<CheckOptions>();
  CLI::App& command = line.add(
      "check", "A gate for CI: exit 1 if a figure is over its limit, 2 if it was not seen",
      "  statreport check base.json new.bin --max heap.max_live_bytes=+5%\n"
      "  statreport check new.bin --max memory.max_rss_bytes=200MiB\n"
      "  statreport check suite/ --max heap.max_live_bytes=10MiB --max indexer:heap.max_live_bytes=1GiB",
      [options] { return check_limits(*options); });
  command
      .add_option("RUNS", options->paths, "[BASE] NEW: each a trace, saved JSON, a nofib log or a directory")
      ->type_name("");
  command.add_option("--max", options->limits, "A path under \"run\" in --json, and +5%, +10MiB or 200MiB")
      ->type_name("[PROGRAM:]KEY=LIMIT")
      ->allow_extra_args(false)
      ->required();
  command.add_flag("--allow-partial", options->allow_partial,
                   "Check incomplete figures, and skip missing ones");
  add_symbol_options(command, options->symbols);
}

void add_bench(CommandLine& line) {
  const auto options = std::make_shared<BenchOptions>();
  CLI::App& command = line.add("bench", "Time repeated runs, and choose an allocator",
                               "  statreport bench -r 20 -- ./prog\n"
                               "  statreport bench --allocators glibc,mimalloc,jemalloc -- ./prog",
                               [options] {
                                 run_benchmark(*options);
                                 return 0;
                               });
  constexpr int kMostRuns = 1'000'000;
  command.add_option("-r,--runs", options->runs, "Timed runs on each allocator (10)")
      ->check(CLI::Range(1, kMostRuns).description(""))
      ->type_name("N");
  command.add_option("-w,--warmup", options->warmup_runs, "Untimed runs before those (1)")
      ->check(CLI::Range(0, kMostRuns).description(""))
      ->type_name("N");
  command
      .add_option("--allocators", options->allocators,
                  "glibc, mimalloc, jemalloc, tcmalloc or libraries' paths")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("A,B");
  command.add_option("--input", options->input, "Each run's stdin (/dev/null)")->type_name("FILE");
  command.add_flag("--json", options->json, "Every reading, as JSON");
  add_program(line, command, options->command);
}

}  // namespace

void add_report_commands(CommandLine& line) {
  add_trace_report(line);
  add_run(line);
  add_compare(line);
  add_check(line);
  add_bench(line);
}

}  // namespace libstat
