#include <cmath>
#include <csignal>

#include "tests/support/sites.h"

namespace libstat::test {
namespace {

using FunctionSums = std::map<std::string, uint64_t>;

}  // namespace

TEST_CASE("with every stack taken, sites are exact to the byte") {
  const Recording recording({program("known_sites"), "exact"}, with_stacks("all"));
  const Json report = recording.json({"sites"});
  CHECK(report["exact"] == true);
  CHECK(
      by_function(report, "live_at_peak_bytes") ==
      FunctionSums{{"hold", 1'000'000}, {"pool_take", 200'000}, {"use_xmalloc", 100'000}, {"leak", 30'000}});
  CHECK(by_function(report, "live_at_end_bytes") ==
        FunctionSums{{"pool_take", 200'000}, {"use_xmalloc", 100'000}, {"leak", 30'000}});
  CHECK(by_function(report, "allocated_bytes")["churn"] == 8'000'000);
  CHECK(by_function(report, "allocation_count")["churn"] == 5000);
  CHECK(by_function(report, "short_lived_count")["churn"] == 5000);
  CHECK(number(report, "sum.live_at_peak_bytes") == number(report, "exact_total"));
  CHECK(number(report, "sites.0.error.live_at_peak_bytes") == 0);

  const Json& frame = at(report, "sites.0.stack.0");
  CHECK(frame["module"] == program("known_sites"));
  CHECK(contains(lines_of(read_file(frame["file"])).at(frame["line"].get<size_t>() - 1),
                 "kept[i] = malloc(1000)"));
  CHECK(contains(statreport({recording.trace}).out, "hold (known_sites.c:"));
}

TEST_CASE("sites are ranked, grouped and cut as asked") {
  const Recording recording({program("known_sites"), "exact"}, with_stacks("all"));
  const auto first = [&](const Arguments& arguments) {
    return at(recording.json(Arguments{"sites"} + arguments), "sites.0.stack.0.function");
  };
  CHECK(first({}) == "hold");
  CHECK(first({"--by", "end"}) == "pool_take");
  for (const char* measure : {"allocated", "calls", "churn", "slop"})
    CHECK(first({"--by", measure}) == "churn");
  for (const char* pattern : {"pool_take", "pool_*"})
    CHECK(first({"--by", "end", "--skip", pattern}) == "use_pool");
  CHECK(has_note(recording.json({"sites", "--skip", "pool"}), "skip_unused"));
  CHECK(by_function(recording.json({"sites", "--no-skip"}), "live_at_end_bytes")["xmalloc"] == 100'000);

  for (const char* grouping : {"file", "module"}) {
    const Json report = recording.json({"sites", "--group", grouping});
    CHECK(report["sites"].size() == 1);
    CHECK(number(report, "sites.0.live_at_peak_bytes") == 1'330'000);
  }
  CHECK(recording.json({"sites", "-n", "2"})["sites"].size() == 2);

  const std::string text =
      statreport({"sites", "-n", "1", recording.trace}, {.env = {{"COLUMNS", "70"}}}).out;
  CHECK(contains(text, "976.6 KiB"));
  CHECK(contains(text, "and 3 more"));
  for (const std::string& line : lines_of(text)) CHECK(line.size() <= 70);
}

TEST_CASE("a site's wrappers and stack together are its whole stack") {
  const Recording recording({program("known_sites"), "exact"}, with_stacks("all"));
  const Json site = site_named(recording.json({"sites", "--group", "function"}), "use_xmalloc");
  REQUIRE(site.at("wrappers").size() == 1);
  const Json whole = site_named(recording.json({"sites", "--group", "function", "--no-skip"}), "xmalloc");
  CHECK(whole.at("wrappers").empty());
  CHECK(at(whole, "stack.0") == at(site, "wrappers.0"));
  CHECK(at(whole, "stack.1") == at(site, "stack.0"));
}

TEST_CASE("sampled sites are unbiased, and their intervals cover the truth as often as they claim") {
  const std::string mode = GENERATE("auto", "65536");
  CAPTURE(mode);
  struct Truth {
    std::string function, key;
    double value;
    double sum = 0, sum_of_squares = 0;
  };
  std::vector<Truth> truths{{"tiny", "live_at_peak_bytes", 4.8e6},
                            {"tiny", "allocation_count", 200'000},
                            {"medium", "live_at_end_bytes", 14e6},
                            {"passing", "allocated_bytes", 60e6}};
  constexpr int kRuns = 80;
  double covered = 0;
  for (int i = 0; i < kRuns; i++) {
    const Json report = Recording({program("known_sites"), "mixed"}, with_stacks(mode))
                            .json({"sites", "--group", "function"});
    for (Truth& truth : truths) {
      const Json site = site_named(report, truth.function);
      const double estimate = site.is_null() ? 0 : number(site, truth.key);
      truth.sum += estimate;
      truth.sum_of_squares += estimate * estimate;
      if (!site.is_null() && std::abs(estimate - truth.value) <= number(site, "error." + truth.key))
        covered++;
    }
  }
  for (const Truth& truth : truths) {
    CAPTURE(truth.function, truth.key);
    const double mean = truth.sum / kRuns;
    const double standard_error = std::sqrt((truth.sum_of_squares / kRuns - mean * mean) / (kRuns - 1));
    CHECK(std::abs(mean - truth.value) <= 5 * standard_error);
  }
  const double coverage = covered / (kRuns * static_cast<double>(truths.size()));
  CHECK(coverage > 0.85);
  CHECK(coverage < 1);
}

TEST_CASE("the sites at a tree's peak are those that were live together") {
  const Recording recording({program("known_sites"), "tree"}, with_stacks("all"));
  const Json report = recording.json({"sites"});
  CHECK(by_function(report, "live_at_peak_bytes") == FunctionSums{{"worker", 8'000'000}});
  CHECK(by_function(report, "allocated_bytes") ==
        FunctionSums{{"worker", 8'000'000}, {"early_child", 3'000'000}});
  CHECK(report["sites"].size() == 2);
  const std::string child = at(recording.json(), "processes.1.pid").dump();
  CHECK(by_function(recording.json({"sites", "--pid", child}), "live_at_peak_bytes") ==
        FunctionSums{{"early_child", 3'000'000}});
}

TEST_CASE("a daemon's peak has the sites of the blocks that it inherited") {
  const Recording recording({program("courses"), "daemon_heir"}, with_stacks("all"));
  wait_until("the daemon ends", [&] { return recording.json()["processes"][2]["end"]["kind"] == "exited"; });
  const Json report = recording.json({"sites"});
  CHECK(number(report, "sum.live_at_peak_bytes") == 40e6);
  CHECK(report["peak_process_id"].is_null());
}

TEST_CASE("a run with too few samples, or none by choice, says so") {
  const Recording sparse({program("known_sites"), "hold", "8"}, with_stacks("1000000000"));
  CHECK(has_note(sparse.json({"sites"}), "few_samples"));
  CHECK(contains(statreport({"sites", sparse.trace}).out, "0% of the 8 B live at the peak"));

  const Recording off({program("known_sites"), "exact"}, with_stacks("off"));
  const Outcome refused = statreport({"sites", off.trace});
  CHECK(refused.status == 2);
  CHECK(contains(refused.err, "stacks were off"));
}

TEST_CASE("the top five sites at the peak are heaptrack's", "[heavy]") {
  const Arguments command = GENERATE(
      Arguments{"jq", "-n",
                "[range(20000) | {id: ., name: \"item \\(.)\", tags: [., .]}] | group_by(.id % 7) | length"},
      Arguments{
          "sqlite3", ":memory:",
          "create table t(a, b); with recursive n(i) as (select 1 union all select i + 1 from n where i < "
          "30000) "
          "insert into t select i, hex(i * 7919) from n; create index x on t(b); select count(*) from t;"});
  CAPTURE(command[0]);
  const Scratch scratch;
  output_of(Arguments{"heaptrack", "-o", scratch / "theirs"} + command);
  output_of({"heaptrack_print", "-f", scratch / scratch.names().at(0), "--flamegraph-cost-type", "peak", "-F",
             scratch / "stacks"});

  // A line is a stack and its bytes. heaptrack brings libstdc++, whose start-up allocates.
  FunctionSums by_names;
  for (const std::string& line : lines_of(read_file(scratch / "stacks"))) {
    if (!contains(line, "_dl_init"))
      by_names[line.substr(0, line.rfind(' '))] += std::stoull(line.substr(line.rfind(' ')));
  }
  std::multimap<uint64_t, std::string, std::greater<>> theirs;
  for (const auto& [stack, bytes] : by_names) theirs.emplace(bytes, stack);
  REQUIRE(theirs.size() >= 5);
  const Json report = Recording(command, with_stacks("all")).json({"sites", "--no-skip"});
  auto their = theirs.begin();
  for (size_t i = 0; i < 5; i++, ++their) {
    const Json& site = report["sites"].at(i);
    CAPTURE(their->second);
    CHECK(number(site, "live_at_peak_bytes") == Approx(their->first).epsilon(0.01));
    const std::string function = at(site, "stack.0.function");
    CHECK((contains(function, "+0x") || contains(their->second, function + ";")));
  }
}

TEST_CASE("after SIGKILL of redis-server, sites names the code that held the memory", "[heavy]") {
  const Scratch scratch;
  const std::string socket = scratch / "socket";
  Background server(
      {"redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--enable-debug-command", "yes"},
      preloaded(scratch / "trace", {.directory = scratch.path()}));
  wait_until("redis listens", [&] { return run({"redis-cli", "-s", socket, "ping"}).out == "PONG\n"; });
  output_of({"redis-cli", "-s", socket, "debug", "populate", "50000", "key", "1000"});
  server.signal(SIGKILL);
  server.wait();

  const Json top = at(statreport_json({"sites", "--json", scratch / "trace"}), "sites.0");
  // It holds 50 MB. The figure is an estimate, and twice its stated error is about four standard errors.
  CHECK(number(top, "live_at_peak_bytes") + 2 * number(top, "error.live_at_peak_bytes") > 50e6);
  CHECK(number(top, "live_at_peak_bytes") > 10e6);
  CHECK(contains(at(top, "stack.0.function").get<std::string>(), "sds"));
  CHECK(contains(top["stack"].dump(), "\"debugCommand\""));
}

}  // namespace libstat::test
