// `statreport bench`, and the statistics behind its verdict.
#include "reporter/compare/benchmark.h"
#include "tests/support/test.h"

namespace libstat::test {

TEST_CASE("Student's t agrees with the tables") {
  CHECK(student_t(0.95, 1) == Approx(12.7062).epsilon(1e-4));
  CHECK(student_t(0.95, 2) == Approx(4.3027).epsilon(1e-4));
  CHECK(student_t(0.95, 9) == Approx(2.2622).epsilon(1e-4));
  CHECK(student_t(0.99, 30) == Approx(2.7500).epsilon(1e-4));
}

TEST_CASE("bench interleaves its runs, and times only those without the shim") {
  const Scratch scratch;
  const Json result = statreport_json({"bench", "--json", "-r", "4", "--allocators", "mimalloc,jemalloc",
                                       "--", "sh", "-c", "echo noise; echo \"$LD_PRELOAD\" >> log"},
                                      {.env = {{"TMPDIR", scratch.path()}}, .directory = scratch.path()});
  std::string order;
  for (const std::string& line : lines_of(read_file(scratch / "log")))
    order += (contains(line, "libstat.so") ? "MJ" : "mj")[contains(line, "jemalloc") ? 1 : 0];
  CHECK(order == "MJJMMJjmmjjmmjjm");
  CHECK(at(result, "allocators.1.wall_seconds.values").size() == 4);
  CHECK(number(result, "allocators.1.wall_seconds.margin") > 0);
  CHECK(number(result, "allocators.1.max_slop_bytes.mean") > 0);
  CHECK(scratch.names() == Arguments{"log"});
}

TEST_CASE("a failing command or an unknown allocator stops bench") {
  const Outcome failed = statreport({"bench", "--", "sh", "-c", "echo out of cheese >&2; exit 3"});
  CHECK(failed.status == 2);
  CHECK(contains(failed.err, "exit status 3, saying: out of cheese"));
  CHECK(statreport({"bench", "--allocators", "glibc,nomalloc", "true"}).status == 2);
  CHECK(statreport({"bench", "--allocators", "glibc,mimalloc", program("launched_static")}).status == 2);
}

TEST_CASE("the verdict finds a real lead, and seldom sees one in noise") {
  std::mt19937 random(7);
  const auto contender = [&random](const std::string& name, double seconds) {
    Contender timed{name, {}, {}, {}, {}, {}};
    for (int i = 0; i < 10; i++)
      timed.wall_seconds.push_back(std::normal_distribution(seconds, 0.05)(random));
    return timed;
  };
  int false_alarms = 0;
  for (int i = 0; i < 500; i++)
    false_alarms +=
        benchmark_verdict({contender("a", 1), contender("b", 1)}) == "no clear difference." ? 0 : 1;
  CHECK(false_alarms < 15);
  CHECK(benchmark_verdict({contender("a", 1), contender("b", 0.8), contender("c", 1.2)})
            .starts_with("b is fastest"));
}

TEST_CASE("bench finds no clear difference between an allocator and itself", "[heavy]") {
  int level_count = 0;
  for (int i = 0; i < 10; i++) {
    const Outcome outcome = statreport(
        {"bench", "--allocators", "glibc,glibc", "lua5.4", "-e", "for i = 1, 5e4 do local t = {i} end"});
    level_count += contains(outcome.out, "no clear difference") ? 1 : 0;
  }
  CHECK(level_count >= 9);
}

TEST_CASE("bench ranks allocators on Lua as hyperfine does, wherever both are sure", "[heavy]") {
  const Scratch scratch;
  const std::string script = source_path("scripts/bench/workloads/trees.lua");
  const Json ours = statreport_json(
      {"bench", "--json", "-r", "6", "-w", "0", "--allocators", "glibc,mimalloc", "lua5.4", script});
  output_of({"hyperfine", "-N", "-r", "6", "--export-json", scratch / "times", "-L", "preload",
             ",libmimalloc.so", "env LD_PRELOAD={preload} lua5.4 '" + script + "'"});
  const Json theirs = Json::parse(read_file(scratch / "times"));
  // CPU time, because other work on the machine moves elapsed time far more.
  const auto their_seconds = [&theirs](int i) {
    return number(theirs["results"][i], "user") + number(theirs["results"][i], "system");
  };
  const double our_ratio =
      number(ours, "allocators.1.cpu_seconds.mean") / number(ours, "allocators.0.cpu_seconds.mean");
  const double their_ratio = their_seconds(1) / their_seconds(0);
  CAPTURE(our_ratio, their_ratio);
  CHECK_FALSE((std::min(our_ratio, their_ratio) < 0.9 && std::max(our_ratio, their_ratio) > 1.1));
  CHECK(number(ours, "allocators.0.cpu_seconds.mean") == Approx(their_seconds(0)).epsilon(0.6));
}

}  // namespace libstat::test
