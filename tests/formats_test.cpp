// GHC's, perf's and nofib's formats, beside those tools' own output in samples/.
#include <regex>

#include "tests/support/test.h"

namespace libstat::test {
namespace {

const std::string kAwkwardName = "=a\"b,c\n\x1b[1m\xff\\";

const Recording& threaded_recording() {
  static const Recording kRecording({program("launched"), "threads", kAwkwardName});
  return kRecording;
}

std::string in_format(const Arguments& flags, const std::string& trace = threaded_recording().trace,
                      const Options& options = {}) {
  return output_of(Arguments{statreport_path()} + flags + Arguments{trace}, options);
}

std::string format_sample(const std::string& name) {
  return read_file(source_path("tests/samples/" + name));
}

std::vector<std::string> captures(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

std::string without_numbers(const std::string& text) {
  return std::regex_replace(text, std::regex(" *[0-9]+([,.][0-9]+)*"), "#");
}

// Where each of a line's first numbers ends, and how many decimals it has.
std::vector<std::pair<size_t, size_t>> number_columns(const std::string& line, size_t count) {
  const std::regex expression("[0-9][0-9,]*(\\.[0-9]+)?");
  std::vector<std::pair<size_t, size_t>> columns;
  for (std::sregex_iterator found(line.begin(), line.end(), expression), end;
       found != end && columns.size() < count; ++found) {
    columns.emplace_back(found->position() + found->length(), found->length(1));
  }
  return columns;
}

std::map<std::string, double> machine_readable(const Arguments& flags = {}) {
  const std::string text = in_format(Arguments{"-t", "--machine-readable"} + flags);
  const auto keys = captures(text, R"re(\("([^"]+)", ")re");
  const auto values = captures(text, R"re(, "([0-9]+(\.[0-9]{6})?)"\))re");
  REQUIRE(keys.size() == values.size());
  std::map<std::string, double> fields;
  for (size_t i = 0; i < keys.size(); i++) REQUIRE(fields.emplace(keys[i], std::stod(values[i])).second);
  return fields;
}

std::map<std::string, double> event_sums(const std::string& json_lines) {
  std::map<std::string, double> sums;
  for (const std::string& line : lines_of(json_lines)) {
    const Json event = Json::parse(line);
    const std::string value = event["counter-value"];
    if (value[0] != '<') sums[event["event"]] += std::stod(value);
  }
  return sums;
}

}  // namespace

TEST_CASE("GHC's text formats line up with its own, column for column") {
  const std::vector<std::string> theirs = lines_of(format_sample("ghc-samples.txt"));
  const std::vector<std::string> ours = lines_of(in_format({"-S"}));
  for (std::string line : ours) {
    CAPTURE(line);
    if (line.starts_with("  PROF")) line.replace(2, 4, "EXIT");
    // As in GHC, a gigabyte between two samples pushes the rest of its row along.
    line = std::regex_replace(line, std::regex("^[0-9]+([0-9]{9} )"), "$1");
    const auto twin = std::find_if(theirs.begin(), theirs.end(), [&](const std::string& sample) {
      return without_numbers(sample) == without_numbers(line);
    });
    REQUIRE(twin != theirs.end());
    // After their first number, or from the start, GHC's other lines flow freely.
    const bool flows = contains(line, "TASKS") || contains(line, "Alloc rate") || contains(line, "balance");
    const size_t aligned =
        flows                                                                                  ? 0
        : contains(line, " bytes ") || contains(line, "MiB") || contains(line, "Productivity") ? 1
                                                                                               : 8;
    CHECK(number_columns(line, aligned) == number_columns(*twin, aligned));
  }
  CHECK(in_format({"-S"}).ends_with(in_format({"-s"})));
  CHECK(without_numbers(in_format({"-t"})) == without_numbers(format_sample("ghc-one-line.txt")));
  const std::string counters = in_format({"-s", "--internal-counters"});
  const std::string heading = captures(format_sample("ghc-summary.txt"), "(Internal Counters:\n.*\n)").at(0);
  CHECK(contains(counters, heading + "    mutex                                     10           n/a\n"));
  CHECK(contains(counters, "    sched_yield                              n/a             6\n"));
}

TEST_CASE("the rows of -S add up to the bytes allocated") {
  double bytes = 0;
  for (const std::string& row : captures(in_format({"-S"}), "\n *([0-9]+) +[0-9]")) bytes += std::stod(row);
  CHECK(bytes == number(threaded_recording().json(), "run.heap.allocated_bytes"));
}

TEST_CASE("the machine-readable form has GHC's keys in GHC's order, and ours only when asked") {
  const std::string pattern = R"re(\("([^"]+)")re";
  auto theirs = captures(format_sample("ghc-machine-readable.txt"), pattern);
  std::erase_if(theirs, [](const std::string& key) {
    return key.ends_with("_spin") || key.ends_with("_yield") || key.ends_with("_work");
  });
  // A profiling GHC has these for PROF.
  theirs.insert(std::find(theirs.begin(), theirs.end(), "total_cpu_seconds"),
                {"hc_cpu_seconds", "hc_wall_seconds"});
  CHECK(captures(in_format({"-t", "--machine-readable"}), pattern) == theirs);

  const auto fields = machine_readable({"--internal-counters"});
  const Json report = threaded_recording().json();
  CHECK(fields.at("mutex_spin") == 10);
  CHECK(fields.at("sched_yield") == 6);
  CHECK(fields.at("worker_count") == 2);
  CHECK(fields.at("gen_1_collections") == 400);
  CHECK(fields.at("bytes allocated") == number(report, "run.heap.allocated_bytes"));
  CHECK(fields.at("GC_wall_seconds") ==
        Approx(number(report, "run.time.allocator.wall_seconds")).margin(1e-6));
}

TEST_CASE("every number of -s is in the machine-readable form") {
  auto fields = machine_readable({"--internal-counters"});
  fields["fragmentation_bytes"] = std::floor(fields.at("fragmentation_bytes") / (1 << 20));
  for (const char* ratio : {"work_balance", "productivity_cpu_percent", "productivity_wall_percent"})
    fields.at(ratio) *= 100;
  // GHC ends the key sparks_dud with a space.
  const std::string in_order = R"(
      allocated_bytes copied_bytes max_live_bytes major_gcs max_slop_bytes peak_megabytes_allocated
      fragmentation_bytes gen_0_collections gen_0_par_collections gen_0_cpu_seconds gen_0_wall_seconds
      gen_0_avg_pause_seconds gen_0_max_pause_seconds gen_1_collections gen_1_par_collections
      gen_1_cpu_seconds gen_1_wall_seconds gen_1_avg_pause_seconds gen_1_max_pause_seconds work_balance
      task_count bound_task_count peak_worker_count worker_count n_capabilities sparks_count
      sparks_converted sparks_overflowed sparks_dud sparks_gcd sparks_fizzled init_cpu_seconds
      init_wall_seconds mut_cpu_seconds mut_wall_seconds GC_cpu_seconds GC_wall_seconds hc_cpu_seconds
      hc_wall_seconds exit_cpu_seconds exit_wall_seconds total_cpu_seconds total_wall_seconds alloc_rate
      productivity_cpu_percent productivity_wall_percent mutex_spin rwlock_spin spinlock_spin semaphore_spin
      sched_yield)";
  const Arguments keys = captures(in_order, "(sparks_dud |\\w+)");
  const std::string text =
      std::regex_replace(in_format({"-s", "--internal-counters"}), std::regex("Gen  [01]|\\(serial.*|,"), "");
  const Arguments numbers = captures(text, "([0-9]+(\\.[0-9]+)?)");
  REQUIRE(numbers.size() == keys.size());
  for (size_t i = 0; i < keys.size(); i++) {
    CAPTURE(keys[i], numbers[i]);
    const size_t decimals = numbers[i].size() - std::min(numbers[i].find('.'), numbers[i].size() - 1) - 1;
    CHECK(std::abs(std::stod(numbers[i]) - fields.at(keys[i])) <= 0.51 * std::pow(0.1, decimals));
  }
}

TEST_CASE("GHC's formats print nothing for a figure that was not observed, and perf's say not counted") {
  const Scratch scratch;
  const std::string trace = scratch / "static.bin";
  statreport({"run", "-o", trace, program("launched_static")});
  for (const char* flag : {"-s", "-S", "-t", "--nofib"}) {
    const Outcome outcome = statreport({flag, trace});
    CHECK(outcome.status == 2);
    CHECK(outcome.out.empty());
    CHECK(contains(outcome.err, "not observed"));
  }
  CHECK(contains(in_format({"-x,"}, trace), "\n<not counted>,,allocated-bytes,0,100.00,,\n"));
  CHECK(event_sums(in_format({"-j", "-I", "10"}, trace)).at("page-faults") > 0);
  CHECK(event_sums(in_format({"-j", "--per-thread"}, trace)).at("page-faults") > 0);
}

TEST_CASE("a program that does next to nothing, or is killed, still has every GHC format") {
  const Scratch scratch;
  const std::string script = GENERATE("exit 0", "kill -9 $$", "/bin/true; /bin/true");
  statreport({"run", "-o", scratch / "t.bin", "sh", "-c", script});
  for (const Arguments& flags : {Arguments{"-S"}, {"-t", "--machine-readable"}, {"--nofib"}}) {
    const std::string text = in_format(flags, scratch / "t.bin");
    CHECK(captures(text, "(nan|inf|-[0-9]|\\.[0-9]{7})").empty());
  }
}

TEST_CASE("--nofib writes a banner and nofib's line for each trace") {
  const Scratch scratch;
  std::filesystem::copy(program("launched"), scratch / "a.out");
  const Recording dotted({scratch / "a.out", "hold", "1000000"});
  const std::vector<std::string> lines = lines_of(in_format({"--nofib", dotted.trace}));
  REQUIRE(lines.size() == 4);
  CHECK(lines[0] == "==nofib== a_out: time to run a_out follows...");
  for (const size_t i : {1, 3})
    CHECK(without_numbers(lines[i]) == without_numbers(lines_of(format_sample("nofib-base.log"))[4]));
}

TEST_CASE("--nofib says that a run crashed") {
  const Scratch scratch;
  const Outcome crashed =
      statreport({"run", "-o", scratch / "trace", "--nofib", "sh", "-c", "kill -KILL $$"});
  CHECK(lines_of(crashed.err).back() == "expected exit status 0 not seen ; got 137");
}

TEST_CASE("no interval of a tree has more CPU time than its CPUs had") {
  const Recording tree({"sh", "-c", R"(for i in 1 2 3 4; do "$0" healthy & done; wait)", program("courses")});
  const double cpus = number(tree.json(), "run.tasks.cpu_count");
  for (const std::string& line : lines_of(in_format({"-j", "-I", "1"}, tree.trace))) {
    const Json counter = Json::parse(line);
    if (counter["event"] == "task-clock")
      CHECK(std::stod(counter["metric-value"].get<std::string>()) <= 1.11 * cpus);
  }
}

TEST_CASE("perf's formats have the shape of its own") {
  const auto shape = [](const std::string& text) {
    const std::string line =
        std::regex_replace(lines_of(text).at(0), std::regex("^(\\{\"thread\" : \")?[a-z]+-[0-9]+"), "$1NAME");
    return std::regex_replace(std::regex_replace(line, std::regex("(^|[ ,\"])[0-9]+"), "$1#"),
                              std::regex("[0-9]"), "0");
  };
  for (const auto& [name, flags] : std::map<std::string, Arguments>{
           {"perf", {}}, {"perf-interval", {"-I", "100"}}, {"perf-per-thread", {"--per-thread"}}}) {
    // The samples are from perf 6.1. Later releases quote the metric, and so do we.
    const std::string sample = std::regex_replace(format_sample(name + ".jsonl"),
                                                  std::regex(R"(("metric-value" : )([0-9.]+))"), "$1\"$2\"");
    CHECK(shape(in_format(Arguments{"-j"} + flags)) == shape(sample));
    CHECK(shape(in_format(Arguments{"-x", ","} + flags)) == shape(format_sample(name + ".csv")));
  }
}

TEST_CASE("intervals and threads add up to the totals") {
  const Recording tree({"sh", "-c", R"("$0" threads & "$0" killed-threads & wait)", program("launched")});
  REQUIRE(contains(in_format({"-j", "--per-thread"}, tree.trace), "unattributed-"));
  for (const std::string& trace : {threaded_recording().trace, tree.trace}) {
    const auto totals = event_sums(in_format({"-j"}, trace));
    for (const Arguments& flags :
         {Arguments{"-I", "1"}, {"-I", "50"}, {"--per-thread"}, {"--per-thread", "-I", "50"}}) {
      const auto sums = event_sums(in_format(Arguments{"-j"} + flags, trace));
      CHECK(sums.size() >= 9);
      for (const auto& [event, sum] : sums) {
        CAPTURE(flags, event);
        if (!event.starts_with("max-"))
          CHECK(sum == Approx(totals.at(event)).epsilon(0).margin(event.ends_with("_time") ? 500 : 0.001));
      }
    }
  }
  CHECK(contains(statreport({"-j", "-I", "1", tree.trace}).err, "coarser"));
}

TEST_CASE("an interval ends at the first point of the timeline that reaches its multiple") {
  // Its timeline has points at 13, 172 and 214 ms.
  const std::string trace = source_path("tests/traces/v1-locks.bin");
  const auto [interval_ms, ends_ms, is_coarser] =
      GENERATE(table<std::string, std::set<long>, bool>({{"10", {13, 172, 214}, true},
                                                         {"50", {172, 214}, true},
                                                         {"150", {172, 214}, false},
                                                         {"200", {214}, false}}));
  CAPTURE(interval_ms);
  const Outcome outcome = statreport({"-j", "-I", interval_ms, trace});
  std::set<long> reported_ms;
  for (const std::string& line : lines_of(outcome.out))
    reported_ms.insert(std::lround(1000 * number(Json::parse(line), "interval")));
  CHECK(reported_ms == ends_ms);
  CHECK(contains(outcome.err, "coarser") == is_coarser);
}

TEST_CASE("an awkward thread name breaks neither of perf's formats") {
  std::set<std::string> names;
  for (const std::string& line : lines_of(in_format({"-j", "--per-thread"}))) {
    CHECK(std::count(line.begin(), line.end(), ',') == 7);
    const std::string name = Json::parse(line)["thread"];
    names.insert(name.substr(0, name.rfind('-')));
  }
  CHECK(names == std::set<std::string>{"launched", "=a\"b,c\n\x1b[1m\xef\xbf\xbd\\"});
  for (const std::string& line : lines_of(in_format({"-x,", "--per-thread"}))) {
    CHECK(std::count(line.begin(), line.end(), ',') == 7);
    CHECK(line.find_first_of("\"\x1b\xff=") == std::string::npos);
  }
}

TEST_CASE("no format changes under a German locale") {
  const Scratch locales;
  output_of({"localedef", "-i", "de_DE", "-f", "ISO-8859-1", locales / "de_DE"});
  const Options german{.env = {{"LOCPATH", locales.path()}, {"LC_ALL", "de_DE"}}};
  REQUIRE(output_of({"locale", "decimal_point"}, german) == ",\n");
  const std::string& trace = threaded_recording().trace;
  for (const Arguments& flags : {Arguments{},
                                 {"--json"},
                                 {"-S"},
                                 {"-t"},
                                 {"-t", "--machine-readable"},
                                 {"-j"},
                                 {"-x;", "-I", "50"},
                                 {"--nofib"},
                                 {"compare", "--csv", trace}}) {
    CHECK(in_format(flags, trace, german) == in_format(flags));
  }
}

TEST_CASE("options that contradict each other, or would destroy a trace, are refused") {
  const std::string& trace = threaded_recording().trace;
  const std::string before = read_file(trace);
  for (const Arguments& flags : {Arguments{"-s", "-j"},
                                 {"--machine-readable"},
                                 {"-I", "10"},
                                 {"-j", "-I", "0"},
                                 {"-x", ""},
                                 {"-s", trace},
                                 {"--report", trace}}) {
    CAPTURE(flags);
    const Outcome outcome = statreport(flags + Arguments{trace});
    CHECK(outcome.status == 2);
    CHECK(lines_of(outcome.err).size() == 1);
  }
  CHECK(read_file(trace) == before);
}

TEST_CASE("Haskell's read accepts the machine-readable form", "[heavy]") {
  const std::string looked_up =
      output_of({"ghc", "-e",
                 R"(getContents >>= print . lookup "sched_yield" . (read :: String -> [(String, String)]))"},
                {.input = in_format({"-t", "--machine-readable", "--internal-counters"})});
  CHECK(looked_up == "Just \"6\"\n");
}

TEST_CASE("perf's own checker accepts all three JSON modes", "[heavy]") {
  const std::string checker = "/usr/lib/perf-core/tests/shell/lib/perf_json_output_lint.py";
  for (const auto& [mode, flags] : std::map<std::string, Arguments>{
           {"--no-args", {}}, {"--interval", {"-I", "50"}}, {"--per-thread", {"--per-thread"}}}) {
    const std::string text = in_format(Arguments{"-j"} + flags);
    REQUIRE_FALSE(text.empty());
    CHECK(run({"python3", checker, mode}, {.input = text}).status == 0);
  }
}

TEST_CASE("the kernel's counts agree with perf stat around the same run", "[heavy]") {
  const Scratch scratch;
  const Outcome outcome =
      run({"perf", "stat", "-j", "-e", "task-clock,page-faults,context-switches", "env",
           "LD_PRELOAD=" + shim_path(), "MALLOC_MMAP_THRESHOLD_=65536", program("launched"), "threads"},
          {.directory = scratch.path()});
  const auto theirs = event_sums(outcome.err);
  const auto ours = event_sums(in_format({"-j"}, scratch / "trace.bin"));
  REQUIRE(theirs.size() == 3);
  for (const auto& [event, count] : theirs) {
    CAPTURE(event);
    CHECK(ours.at(event) == Approx(count).epsilon(0.05).margin(10));
  }
}

}  // namespace libstat::test
