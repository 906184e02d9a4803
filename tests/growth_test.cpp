// Sites at any moment and for any thread, and the leaks that their growth shows.
#include <cmath>

#include "tests/support/redis.h"
#include "tests/support/sites.h"

namespace libstat::test {
namespace {

Json named_for(const Json& sites, const std::string& function) {
  for (const Json& site : sites) {
    if (at(site, "stack.0.function") == function) return site;
  }
  FAIL("no site in " << function);
  return {};
}

// The middle of each of the program's pauses, as an argument.
std::vector<std::string> pauses_of(const Recording& recording) {
  const double start = number(recording.json(), "start_unix_seconds");
  std::vector<std::string> pauses;
  for (const std::string& line : lines_of(recording.outcome.out))
    pauses.push_back(std::to_string(std::stod(line) - start) + "s");
  REQUIRE(pauses.size() == 3);
  return pauses;
}

}  // namespace

TEST_CASE("a service's leaks are named with their rates, and its cache is not") {
  const Scratch scratch;
  Background leaking({program("leaky_service"), "10", "leaking"}, preloaded(scratch / "leaking"));
  Background mended({program("leaky_service"), "10", "mended"}, preloaded(scratch / "mended"));
  REQUIRE(leaking.wait().status == 0);
  REQUIRE(mended.wait().status == 0);

  const Json sites = statreport_json(
      {"sites", "--by", "end", "--group", "function", "--json", scratch / "leaking"})["sites"];
  const Json cache = named_for(sites, "cache_put");
  CHECK(std::abs(number(cache, "live_at_end_bytes") / 160e6 - 1) <= 0.05);
  CHECK(number(cache, "error.live_at_end_bytes") <= 0.05 * 160e6);

  const Json report = statreport_json({"leaks", "--json", scratch / "leaking"});
  CHECK(report["growing"].size() == 2);
  CHECK(report["unreachable"].is_null());
  for (const char* function : {"audit", "reply"}) {
    CAPTURE(function);
    const Json site = named_for(sites, function);
    CHECK(std::abs(number(site, "live_at_end_bytes") / 3.2e6 - 1) <= 0.3);
    CHECK(number(site, "error.live_at_end_bytes") <= 0.3 * 3.2e6);
    CHECK(std::abs(number(named_for(report["growing"], function), "bytes_per_second") / 3.2e5 - 1) <= 0.3);
  }
  const std::string first = at(report, "growing.0.name");
  CHECK(contains(statreport({"leaks", scratch / "leaking"}).out, first));
  CHECK(contains(statreport({scratch / "leaking"}).out, " an hour in " + first + ". Try: statreport leaks"));

  CHECK(statreport_json({"leaks", "--json", scratch / "mended"})["growing"].empty());
  CHECK(!contains(statreport({scratch / "mended"}).out, "Growing:"));
}

TEST_CASE("each phase's owner is found at its moment, and growth between phases is signed") {
  const std::string mode = GENERATE("auto", "all");
  CAPTURE(mode);
  const double tolerance = mode == "all" ? 0 : 0.1;
  const Recording recording({program("site_phases"), "phases"}, with_stacks(mode));
  const std::vector<std::string> pauses = pauses_of(recording);
  const auto check_owner = [&](const std::string& when, const std::string& function, double bytes) {
    CAPTURE(when);
    const Json report = recording.json({"sites", "--at", when});
    CHECK(at(report, "sites.0.stack.0.function") == function);
    CHECK(std::abs(number(report, "sites.0.live_bytes") / bytes - 1) <= tolerance);
    CHECK(number(report, "sum.live_bytes") == number(report, "sites.0.live_bytes"));
    return number(report, "at_seconds");
  };
  const double moment = check_owner(pauses[0], "load", 20e6);
  const double run_seconds = check_owner("end", "answer", 10e6);
  CHECK(std::abs(moment - std::stod(pauses[0])) <= run_seconds / 64);
  check_owner(pauses[1], "index_all", 40e6);
  check_owner(pauses[2], "answer", 10e6);
  check_owner("peak", "index_all", 40e6);
  CHECK(check_owner("3h", "answer", 10e6) == run_seconds);

  const Arguments growth{"sites", "--by", "growth", "--from", pauses[0], "--to", pauses[1]};
  const Json grown = recording.json(growth)["sites"];
  CHECK(at(grown.front(), "stack.0.function") == "index_all");
  CHECK(std::abs(number(grown.front(), "growth_bytes") / 40e6 - 1) <= tolerance);
  CHECK(at(grown.back(), "stack.0.function") == "load");
  CHECK(std::abs(number(grown.back(), "growth_bytes") / -20e6 - 1) <= tolerance);
  CHECK(at(recording.json({"sites", "--by", "growth"}), "sites.0.stack.0.function") == "answer");
  if (mode == "all") CHECK(contains(statreport(growth + Arguments{recording.trace}).out, "-19.1 MiB"));
}

TEST_CASE("a full cache is no leak when its entries are replaced by another stack or process") {
  const Scratch scratch;
  Background alone({program("refreshed_cache"), "slowly", "0"}, preloaded(scratch / "alone"));
  Background forked({program("refreshed_cache"), "slowly", "1"}, preloaded(scratch / "forked"));
  REQUIRE(alone.wait().status == 0);
  REQUIRE(forked.wait().status == 0);
  for (const char* trace : {"alone", "forked"})
    CHECK(statreport_json({"leaks", "--json", scratch / trace})["growing"] == Json::array());
}

TEST_CASE("workers that replace an inherited cache each add their own to the run's heap") {
  const Json report = record({program("refreshed_cache"), "at_once", "3"}, with_stacks("4096"));
  CHECK(number(report, "run.heap.max_live_bytes") == Approx(4 * 20e6).epsilon(0.05));
}

TEST_CASE("threads that share a stack are told apart by name or tid") {
  const std::string mode = GENERATE("auto", "all");
  CAPTURE(mode);
  const Recording recording({program("site_phases"), "threads"}, with_stacks(mode));
  const auto check_kept = [&](const std::string& thread, double bytes) {
    CAPTURE(thread);
    const Json report = recording.json({"sites", "--by", "allocated", "--thread", thread});
    CHECK(number(report, "exact_total") == bytes);
    CHECK(at(report, "sites.0.stack_count") == 1);
    CHECK(std::abs(number(report, "sites.0.allocated_bytes") - bytes) <=
          2 * number(report, "sites.0.error.allocated_bytes"));
    CHECK(number(report, "sites.0.error.allocated_bytes") <= 0.2 * bytes);
  };
  check_kept("worker-1", 10e6);
  check_kept("worker-*", 30e6);
  const Json threads = at(recording.json(), "processes.0.threads");
  const auto other =
      std::ranges::find_if(threads, [](const Json& thread) { return thread["name"] == "other-3"; });
  REQUIRE(other != threads.end());
  check_kept(at(*other, "tid").dump(), 30e6);
}

TEST_CASE("a question that the trace cannot answer gets an error or a note that says why") {
  const Recording recording({program("site_phases"), "brief"});
  const std::string old_trace = source_path("tests/traces/v1-sites.bin");
  const auto check_refused = [](const Arguments& arguments, const std::string& reason) {
    const Outcome refused = statreport(Arguments{"sites"} + arguments);
    CAPTURE(refused.err);
    CHECK(refused.status == 2);
    CHECK(contains(refused.err, reason));
  };
  check_refused({"--at", "noon", recording.trace}, "noon is not peak, end, or a time");
  check_refused({"--from", "end", "--to", "0s", recording.trace}, "comes after");
  check_refused({"--thread", "nobody", recording.trace}, "no thread has the name or tid nobody");
  check_refused({"--thread", "*", old_trace}, "record again");
  check_refused({"--at", "0.001s", old_trace}, "record again");
}

TEST_CASE("a trace with no history still has its peak, and says that growth is not known") {
  const std::string old_trace = source_path("tests/traces/v1-sites.bin");
  const Json report = statreport_json({"sites", "--at", "peak", "--json", old_trace});
  CHECK(number(report, "sum.live_bytes") == number(report, "exact_total"));
  CHECK(has_note(statreport_json({"leaks", "--json", old_trace}), "growth_unknown"));
}

TEST_CASE("redis-server has no leak under a steady load, and one when its keys pile up", "[heavy]") {
  RecordedRedis redis;
  const auto run_load = [&](const Arguments& command) {
    for (const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(6);
         std::chrono::steady_clock::now() < end;)
      output_of(Arguments{"redis-benchmark", "-s", redis.socket, "-q", "-n", "4000", "-P", "16", "-c", "4"} +
                command);
    return statreport_json({"leaks", "--json", redis.trace});
  };
  const Json steady = run_load({"-t", "set,get", "-r", "2000", "-d", "2000"});
  CHECK(!has_note(steady, "growth_unknown"));
  CHECK(steady["growing"] == Json::array());
  const Json piling = run_load({"-t", "lpush", "-d", "100"});
  CHECK(contains(at(piling, "growing.0.stack").dump(), "pushGenericCommand"));
}

}  // namespace libstat::test
