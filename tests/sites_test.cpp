#include <cmath>
#include <csignal>
#include <set>

#include "reporter/model/load.h"
#include "reporter/model/run_sites.h"
#include "reporter/render/site_notes.h"
#include "reporter/views/sites.h"
#include "tests/support/redis.h"
#include "tests/support/sites.h"

namespace libstat::test {
namespace {

using FunctionSums = std::map<std::string, uint64_t>;

// A process that holds `bytes` at one site, from `start` to second 2, and reaches them at `peak_seconds`.
Process made_up_holder(uint32_t id, uint64_t bytes, double start, double peak_seconds) {
  Process process;
  process.id = id;
  process.start_seconds = start;
  process.last_seen_seconds = 2;
  process.figures[Figure::max_live_bytes] = bytes;
  process.figures[Figure::max_live_at_seconds] = peak_seconds;
  TimelinePoint& end = process.timeline.emplace_back();
  end.seconds = 2;
  end.live_bytes = end.mean_live_bytes = bytes;
  process.stacks.mode = format::StackMode::all;
  process.stacks.sites.emplace_back().live_at_peak_bytes.value = bytes;
  return process;
}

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

TEST_CASE("sampled sites are unbiased, also in a pattern that repeats") {
  const std::string mode = GENERATE("auto", "65536");
  CAPTURE(mode);
  struct Truth {
    std::string function;
    Measure measure;
    double value;
    double sum = 0, variance = 0;
  };
  std::vector<Truth> truths{{"tiny", Measure::peak, 4.8e6},
                            {"tiny", Measure::calls, 200'000},
                            {"medium", Measure::end, 14e6},
                            {"passing", Measure::allocated, 60e6}};
  constexpr int kRuns = 30;
  Symbolizer symbolizer;
  for (int i = 0; i < kRuns; i++) {
    const Run run = load_run(Recording({program("known_sites"), "mixed"}, with_stacks(mode)).trace);
    const std::vector<Site> sites = rank_sites(run, symbolizer, {.grouping = Grouping::function}).sites;
    for (Truth& truth : truths) {
      const auto site =
          std::find_if(sites.begin(), sites.end(), [&](const Site& s) { return s.key == truth.function; });
      REQUIRE(site != sites.end());
      truth.sum += static_cast<double>(measured(*site, truth.measure).value);
      truth.variance += measured(*site, truth.measure).variance;
    }
  }
  for (const Truth& truth : truths) {
    CAPTURE(truth.function, truth.value);
    const double bound = 4.5 * std::sqrt(truth.variance) / kRuns;
    CHECK(std::abs(truth.sum / kRuns - truth.value) <= bound);
    CHECK(bound < 0.12 * truth.value);
  }
}

TEST_CASE("95% intervals cover the truth 93 to 97 times in 100") {
  const std::string mode = GENERATE("auto", "16384");
  CAPTURE(mode);
  constexpr int kRuns = 60;
  constexpr size_t kSites = 64;
  double covered = 0;
  Symbolizer symbolizer;
  for (int i = 0; i < kRuns; i++) {
    const Run run = load_run(Recording({program("site_phases"), "even_sites"}, with_stacks(mode)).trace);
    // A site with no sample counts as a miss.
    for (const Site& site : rank_sites(run, symbolizer, {.grouping = Grouping::stack}).sites) {
      const Estimate& held = site.live_at_end_bytes;
      covered += std::abs(static_cast<double>(held.value) - 768'000) <= held.margin() ? 1 : 0;
    }
  }
  CHECK(covered / (kRuns * kSites) >= 0.93);
  CHECK(covered / (kRuns * kSites) <= 0.97);
}

TEST_CASE("the summary's shares are close and say how close, after churn and in a brief, small process") {
  const auto [command, function, truth] =
      GENERATE(std::tuple(Arguments{program("known_sites"), "refilled"}, "medium", 700.0 / (700 + 20 * 24)),
               std::tuple(Arguments{program("site_phases"), "brief"}, "large_part", 0.75));
  CAPTURE(function);
  constexpr int kRuns = 15;
  std::vector<double> misses;
  for (int i = 0; i < kRuns; i++) {
    const Recording recording(command);
    const Json sites = at(recording.json(), "highlights.peak_sites");
    REQUIRE(sites.size() == 2);
    const Json& site = sites[contains(sites[0]["site"].get<std::string>(), function) ? 0 : 1];
    CHECK(contains(site["site"].get<std::string>(), function));
    misses.push_back(std::abs(number(site, "share") - truth));
    CHECK(misses.back() <= 2.5 * number(site, "share_error"));
    if (i == 0) CHECK(contains(statreport({recording.trace}).out, "estimated to ±"));
  }
  std::sort(misses.begin(), misses.end());
  CHECK(misses[kRuns / 2] < 0.1);
}

TEST_CASE("threads that take new stacks at once, and free each other's blocks, lose nothing") {
  const Run run = load_run(Recording({program("site_phases"), "racing_threads"}, with_stacks("all")).trace);
  Symbolizer symbolizer;
  const SiteRanking ranking =
      rank_sites(run, symbolizer, {.measure = Measure::end, .grouping = Grouping::stack});
  CHECK(ranking.exact);
  CHECK(ranking.unattributed() == 0);
  CHECK(std::count_if(ranking.sites.begin(), ranking.sites.end(), [](const Site& site) {
          return site.allocation_count.value == 12 && site.live_at_end_bytes.value == 100;
        }) == 4096);
}

TEST_CASE("a coroutine's stack is whole") {
  const std::string mode = GENERATE("auto", "all");
  const Json report = Recording({program("site_phases"), "coroutine"}, with_stacks(mode)).json({"sites"});
  CHECK(at(report, "sites.0.stack.1.function") == "go_left");
  CHECK(at(report, "sites.0.stack.3.function") == "on_coroutine");
}

TEST_CASE("a stack is whole through variable, realigned and signal frames") {
  const std::string mode = GENERATE("auto", "all");
  const Recording recording({program("known_sites"), "odd_frames"}, with_stacks(mode));
  const Json report = recording.json({"sites"});
  std::set<std::string> paths;
  for (const Json& site : at(report, "sites")) {
    std::string path;
    for (const Json& frame : site["stack"]) {
      if (contains(frame["module"].dump(), "known_sites")) path += frame["function"].get<std::string>() + " ";
    }
    paths.insert(path);
  }
  CHECK(paths == std::set<std::string>{"variable_frame odd_frames main _start ",
                                       "variable_frame realigned_frame odd_frames main _start ",
                                       "variable_frame handler odd_frames main _start "});
}

TEST_CASE("a stack is not taken for another whose return addresses it has left in place") {
  const Json report = Recording({program("known_sites"), "lookalikes"}, with_stacks("all")).json({"sites"});
  REQUIRE(at(report, "sites").size() == 2);
  for (const Json& site : at(report, "sites")) CHECK(number(site, "allocation_count") == 100'000);
}

TEST_CASE("a run of large blocks leaves samples for the small ones that follow") {
  const Json report = Recording({program("known_sites"), "after_large"}).json({"sites", "--by", "end"});
  CHECK(at(report, "sites.0.stack.0.function") == "medium");
  CHECK(number(report, "sites.0.live_at_end_bytes") > 3.5e6 / 2);
}

TEST_CASE("a block that grows in small steps is found at the peak, and gone at the end") {
  const Json site = at(Recording({program("known_sites"), "append"}).json({"sites"}), "sites.0");
  CHECK(at(site, "stack.0.function") == "append");
  CHECK(number(site, "live_at_peak_bytes") == 8e6);
  CHECK(number(site, "live_at_end_bytes") == 0);
  CHECK(std::abs(number(site, "allocation_count") - 500'000) <= 2 * number(site, "error.allocation_count"));
}

TEST_CASE("many processes with a sample or none add up without bias, and the rest is unattributed") {
  // Each of 100 forks allocates 201,600 bytes, and about one in four has a sample, which stands for 650,000.
  constexpr int kRuns = 12;
  constexpr double kTruth = 100 * 201'600;
  double sum = 0;
  for (int i = 0; i < kRuns; i++) {
    const Json report =
        Recording({program("small_forks")}, with_stacks("500000")).json({"sites", "--by", "allocated"});
    sum += number(report, "sum.allocated_bytes");
    CHECK(number(report, "exact_total") == kTruth);
    CHECK(number(report, "unattributed") == kTruth - number(report, "sum.allocated_bytes"));
  }
  // 4.5 standard errors.
  CHECK(std::abs(sum / kRuns / kTruth - 1) < 0.24);
}

TEST_CASE("a sum that was sampled never has an error of 0") {
  const Recording recording({program("known_sites"), "exact"}, with_stacks("1000000000000"));
  CHECK(number(recording.json({"sites"}), "sum.error.live_at_peak_bytes") >= 1'330'000);
  CHECK(contains(statreport({"sites", recording.trace}).out, "(unattributed)"));
  // Its one block is large, so it is sampled for certain, but the site might have had small ones too.
  const Json pool = site_named(
      Recording({program("known_sites"), "exact"}).json({"sites", "--group", "function"}), "pool_take");
  CHECK(number(pool, "live_at_end_bytes") == 200'000);
  CHECK(number(pool, "error.live_at_end_bytes") > 0);
}

TEST_CASE("sites are not called exact when the trace had no room for some") {
  const Recording recording({"sh", "-c", "ulimit -f 256; exec \"$0\" branching", program("known_sites")},
                            with_stacks("all"));
  const Json report = recording.json({"sites", "--by", "calls", "-n", "1"});
  CHECK(report["exact"] == false);
  CHECK(has_note(report, "records_lost"));
  CHECK(number(report, "unattributed") > 90'000);
  CHECK(!contains(statreport({"sites", recording.trace}).out, "Every allocation was recorded"));
}

TEST_CASE("libstdc++'s reserve for exceptions is named for what it is") {
  Options options = with_stacks("all");
  options.env["LD_PRELOAD"] = shim_path() + " libstdc++.so.6";
  const Json report =
      Recording({program("known_sites"), "hold", "500"}, options).json({"sites", "--by", "end"});
  CHECK(at(report, "sites.0.name") == "(libstdc++'s reserve for exceptions, not a leak)");
  CHECK(number(report, "sites.1.live_at_end_bytes") == 500);
}

TEST_CASE("a tree's peak counts no image that has only just begun") {
  Run run;
  run.figures[Figure::max_live_bytes] = 1960;
  run.figures[Figure::max_live_at_seconds] = 1;
  run.processes = {made_up_holder(1, 1000, 0, 0.5), made_up_holder(2, 1000, 0, 1.5),
                   made_up_holder(3, 700, 1, 1.5)};
  const RunSites gathered = gather_sites(run);
  CHECK(gathered.sites[0].site.live_at_peak_bytes.value == 1000);
  CHECK(gathered.sites[1].site.live_at_peak_bytes.value == 1000);
  CHECK(gathered.sites[2].site.live_at_peak_bytes.value == 0);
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

TEST_CASE("exact sites stay exact where a tree's peak reads low") {
  const Recording recording({program("inheritance"), "keep", "3"}, with_stacks("all"));
  const Json report = recording.json({"sites"});
  CHECK(number(report, "sum.live_at_peak_bytes") >= 30e6);
  CHECK(number(report, "sum.error.live_at_peak_bytes") == 0);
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

TEST_CASE("sites that fall short of the total by more than their error are not passed off as firm") {
  Run run = load_run(Recording({program("known_sites"), "mixed"}, with_stacks("4096")).trace);
  Symbolizer symbolizer;
  const auto notes = [&] { return site_notes(run, rank_sites(run, symbolizer)); };
  CHECK(notes().empty());
  *run.figures[Figure::max_live_bytes] *= 2;
  CHECK(notes().at(0).code == "few_samples");
  CHECK(rank_sites(run, symbolizer).unattributed() > 0.45 * *run.figures[Figure::max_live_bytes]);
}

TEST_CASE("slop that was not observed is not ranked as 0") {
  Run run = load_run(Recording({program("known_sites"), "exact"}).trace);
  run.figures[Figure::max_slop_bytes].reset();
  Symbolizer symbolizer;
  CHECK_THROWS_WITH(render_sites({run, symbolizer, 1, {}}, {.measure = Measure::slop}, 0),
                    run.path + ": slop was not observed; the summary says why");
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
  RecordedRedis redis;
  output_of({"redis-cli", "-s", redis.socket, "debug", "populate", "50000", "key", "1000"});
  redis.kill();

  const Json top = at(statreport_json({"sites", "--json", redis.trace}), "sites.0");
  // Each value takes a block of 1,024 bytes or a little less.
  CHECK(number(top, "live_at_peak_bytes") == Approx(50.7e6).epsilon(0.15));
  CHECK(contains(at(top, "stack.0.function").get<std::string>(), "sds"));
  CHECK(contains(top["stack"].dump(), "\"debugCommand\""));
}

}  // namespace libstat::test
