// Large programs that others wrote, and Valgrind as a second opinion.
#include <csignal>

#include "tests/support/instructions.h"
#include "tests/support/redis.h"

namespace libstat::test {
namespace {

std::string bench_workload(const std::string& name) {
  return source_path("scripts/bench/workloads/" + name);
}

// Checks that the command does under the shim what it does alone, and returns its report.
Json record_unchanged(const Arguments& command, Options options = {}) {
  const Scratch first;
  const Scratch second;
  options.directory = first.path();
  const Outcome alone = run(command, options);
  options.directory = second.path();
  const Recording recording(command, options);
  INFO(alone.err);
  REQUIRE(alone.status == 0);
  CHECK(recording.outcome.status == 0);
  CHECK(recording.outcome.out == alone.out);
  CHECK(recording.outcome.err == alone.err);
  return recording.json();
}

std::vector<Json> images_named(const Json& report, const std::string& name) {
  std::vector<Json> images;
  for (const Json& process : report["processes"]) {
    if (std::filesystem::path(at(process, "command.0").get<std::string>()).filename() == name)
      images.push_back(process);
  }
  return images;
}

double unexplained_share(const Json& figures) {
  return std::abs(number(figures, "memory.breakdown.other_bytes")) /
         number(figures, "memory.breakdown.rss_bytes");
}

double instructions_of_loop(long pairs, const std::string& preload) {
  const Scratch scratch;
  const double count = instructions_of({program("allocation_loop"), std::to_string(pairs)}, preload, scratch);
  if (!preload.empty())
    REQUIRE(number(statreport_json({"--json", scratch / "trace.bin"}), "run.heap.allocation_count") >= pairs);
  return count;
}

}  // namespace

TEST_CASE("the shim adds at most 60 instructions to a malloc and its free", "[heavy]") {
  constexpr long kPairs = 5'000'000;
  const auto per_pair = [](const std::string& preload) {
    return (instructions_of_loop(kPairs, preload) - instructions_of_loop(0, preload)) / kPairs;
  };
  CHECK(per_pair(shim_path()) - per_pair("") <= 60);
}

TEST_CASE("bytes, count and peak agree with DHAT", "[heavy]") {
  // The benchmark's workloads at a size that DHAT gets through in seconds.
  const Scratch scratch;
  const auto smaller = [&](const std::string& name, const std::string& from, const std::string& to) {
    std::string text = read_file(bench_workload(name));
    write_file(scratch / name, text.replace(text.find(from), from.size(), to));
    return scratch / name;
  };
  const std::vector<Arguments> commands = {
      {"lua5.4", smaller("trees.lua", "200", "2")},
      {"sqlite3", ":memory:", ".read " + smaller("tables.sql", "250000", "10000")},
      {"jq", "-n", "-f", smaller("groups.jq", "60000", "6000")},
      {"/usr/bin/python3", "-S", smaller("records.py", "60000", "4000")},
      {"clang++", "-fsyntax-only", "-xc++", "-include", "utility", "/dev/null"}};
  const Options options{.env = {{"PYTHONMALLOC", "malloc"}, {"PYTHONHASHSEED", "0"}}};
  for (const Arguments& command : commands) {
    CAPTURE(command);
    output_of(Arguments{"valgrind", "--tool=dhat", "--num-callers=2", "--run-libc-freeres=no",
                        "--read-inline-info=no", "--dhat-out-file=" + scratch / "dhat"} +
                  command,
              options);
    std::map<std::string, double> dhat;
    const Json profile = Json::parse(read_file(scratch / "dhat"));
    for (const Json& point : profile["pps"]) {
      for (const char* key : {"tb", "tbk", "gb"}) dhat[key] += number(point, key);
    }
    const Json heap = at(record(command, options), "run.heap");
    // Valgrind changes the environment and the addresses, and so the size of some tables.
    CHECK(number(heap, "allocated_bytes") == Approx(dhat["tb"]).epsilon(0.002).margin(32768));
    // clang hashes addresses, so its own count varies by some dozens between runs.
    const double spread = command[0] == "clang++" ? 100 : 0;
    CHECK(number(heap, "allocation_count") == Approx(dhat["tbk"]).epsilon(0.002).margin(spread));
    CHECK(number(heap, "max_live_bytes") == Approx(dhat["gb"]).epsilon(0.002).margin(32768));
  }
}

TEST_CASE("under a tenth of a real program's RSS is unexplained", "[heavy]") {
  const std::string allocator = GENERATE("", ":libmimalloc.so");
  for (const Arguments& command : {Arguments{"sqlite3", ":memory:", ".read " + bench_workload("tables.sql")},
                                   {"jq", "-n", "-f", bench_workload("groups.jq")},
                                   {"/usr/bin/python3", bench_workload("records.py")}}) {
    const Json report = record(command, {.env = {{"LD_PRELOAD", shim_path() + allocator}}});
    CAPTURE(command, allocator, at(report, "run.memory"));
    CHECK(unexplained_share(report["run"]) < 0.1);
  }
}

TEST_CASE("a parallel build of the shim is recorded whole, and its largest compiler is named", "[heavy]") {
  const Scratch build;
  const Recording recording(
      {"make", "-j2", "-C", source_path(""), "BUILD=" + build.path(), "CXX=g++", build / "libstat.so"},
      {.env = {{"MAKEFLAGS", ""}}});
  INFO(recording.outcome.err);
  REQUIRE(recording.outcome.status == 0);
  CHECK(at(record({program("heap_calls"), "spike"}, {.env = {{"LD_PRELOAD", build / "libstat.so"}}}),
           "run.heap.max_live_bytes") == 50'000'000);

  const Json report = recording.json();
  CHECK_FALSE(has_note(report["run"], "process_not_observed"));
  const std::vector<Json> compilers = images_named(report, "cc1plus");
  REQUIRE(!compilers.empty());
  const Json& largest =
      *std::max_element(compilers.begin(), compilers.end(), [](const Json& left, const Json& right) {
        return number(left, "memory.max_rss_bytes") < number(right, "memory.max_rss_bytes");
      });
  CHECK(at(report, "run.memory.largest_process_rss_bytes") == at(largest, "memory.max_rss_bytes"));
  CHECK(number(largest, "memory.breakdown.mapped_bytes") > 10e6);
  CHECK(contains(statreport({recording.trace}).out, "cc1plus"));
  for (const Json& compiler : compilers) CHECK(at(compiler, "end.status") == 0);
}

TEST_CASE("each worker of a Python pool is recorded", "[heavy]") {
  const std::string script = R"py(
import multiprocessing, sys
pool = multiprocessing.get_context(sys.argv[1]).Pool(2, maxtasksperchild=1)
print(pool.map(eval, ["len(bytearray(30_000_000))"] * 4, 1))
pool.close()
pool.join())py";
  const Json processes =
      record_unchanged({"/usr/bin/python3", "-c", script, GENERATE("fork", "spawn")})["processes"];
  CHECK(std::count_if(processes.begin(), processes.end(),
                      [](const Json& process) { return at(process, "heap.max_live_bytes") >= 30e6; }) == 4);
}

TEST_CASE("the JVM's heap shows as its own mappings", "[heavy]") {
  const Scratch scratch;
  write_file(scratch / "Rows.java", R"(class Rows { public static void main(String[] arguments) {
    byte[][] rows = new byte[1000][100_000];
    System.out.println(java.util.Arrays.stream(rows).parallel().mapToInt(row -> row.length).sum());
  } })");
  const Json report = record_unchanged({"java", scratch / "Rows.java"},
                                       {.env = {{"LIBSTAT_STACKS", GENERATE("auto", "all")}}});
  CHECK(number(report, "run.memory.breakdown.mapped_bytes") > 100e6);
  CHECK(number(report, "run.tasks.count") > 5);
}

TEST_CASE("node's buffers, workers and children are recorded", "[heavy]") {
  const std::string script = R"js(
    const held = Buffer.alloc(50e6, 1);
    console.log(require("child_process").execSync("echo child").toString(), held.length);
    new (require("worker_threads").Worker)("console.log(Array(1e6).fill(1).length)", {eval: true});)js";
  const Json report =
      record_unchanged({"node", "-e", script}, {.env = {{"LIBSTAT_STACKS", GENERATE("auto", "all")}}});
  CHECK(number(report, "processes.0.heap.max_live_bytes") > 50e6);
  CHECK(number(report, "processes.0.tasks.count") > 2);
  CHECK(at(report["processes"].back(), "end.status") == 0);
}

TEST_CASE("rustc's heap is seen, or is said not to be", "[heavy]") {
  const Json report =
      record_unchanged({"rustc", "-o", "built", source_path("tests/programs/contended_mutex.rs")});
  const std::vector<Json> images = images_named(report, "rustc");
  CHECK(std::any_of(images.begin(), images.end(), [](const Json& image) {
    return has_note(image, "heap_not_observed") || number(image, "heap.allocated_bytes") > 10e6;
  }));
  CHECK(number(report, "run.memory.max_rss_bytes") > 50e6);
}

TEST_CASE("git and its helpers make the same repository", "[heavy]") {
  const Json report = record_unchanged({"sh", "-ec", R"(
    git init -q -b main one && cd one && cp -r "$0" . && git add . && git write-tree
    git -c user.name=test -c user.email=test@localhost commit -qm first && git gc -q
    git clone -q --no-local . ../two && git -C ../two fsck && git -C ../two grep -c include)",
                                        source_path("shim")},
                                       {.env = {{"GIT_CONFIG_GLOBAL", "/dev/null"}}});
  CHECK(images_named(report, "git").size() > 10);
  CHECK_FALSE(has_note(report["run"], "process_not_observed"));
  CHECK(number(report, "run.heap.allocated_bytes") > 1e6);
}

TEST_CASE("after SIGKILL, redis-server's live bytes are what it last reported itself", "[heavy]") {
  RecordedRedis redis;
  output_of({"redis-benchmark", "-s", redis.socket, "-t", "set", "-n", "50000", "-r", "1000000", "-d", "1000",
             "-P", "16"});
  const std::string info = output_of({"redis-cli", "-s", redis.socket, "info", "memory"});
  redis.kill();

  const Json process = at(statreport_json({"--json", redis.trace}), "processes.0");
  CHECK(contains(process["allocator"].get<std::string>(), "jemalloc"));
  // Redis counts usable bytes.
  CHECK(number(process, "heap.end_live_bytes") + number(process, "heap.max_slop_bytes") ==
        Approx(std::stod(info.substr(info.find("used_memory:") + 12))).epsilon(0.05));
}

}  // namespace libstat::test
