// `statreport export`, and the report on many traces.
#include <unistd.h>

#include <protozero/pbf_reader.hpp>

#include "tests/support/sites.h"

namespace libstat::test {
namespace {

using LeafSums = std::map<std::string, uint64_t>;

std::string exported(const std::string& trace, const std::string& format, const Arguments& arguments = {}) {
  return output_of(Arguments{statreport_path(), "export", "--format", format, trace} + arguments);
}

LeafSums folded_leaves(const std::string& text) {
  LeafSums sums;
  for (const std::string& line : lines_of(text)) {
    const size_t space = line.rfind(' ');
    const size_t leaf = line.rfind(';') + 1;
    sums[line.substr(leaf, space - leaf)] += std::stoull(line.substr(space));
  }
  return sums;
}

// Opens the trace's page, and returns what tests/drive_page.js saw there.
Json drive_page(const std::string& trace) {
  const Scratch scratch;
  write_file(scratch / "page.html", exported(trace, "html") + "<script>" +
                                        read_file(source_path("tests/drive_page.js")) + "</script>");
  Arguments chromium{"chromium",
                     "--headless",
                     "--disable-gpu",
                     "--disable-quic",
                     "--no-first-run",
                     "--disable-background-networking",
                     "--disable-component-update",
                     "--disable-sync",
                     "--host-resolver-rules=MAP * ~NOTFOUND",
                     "--user-data-dir=" + scratch / "profile",
                     "--window-size=1366,768",
                     "--enable-logging=stderr",
                     "--dump-dom",
                     "file://" + scratch / "page.html"};
  if (geteuid() == 0) chromium.emplace_back("--no-sandbox");
  const Outcome outcome =
      run(chromium,
          {.env = {{"DBUS_SYSTEM_BUS_ADDRESS", "disabled:"}, {"DBUS_SESSION_BUS_ADDRESS", "disabled:"}}});
  // A request that the page's policy refuses is reported there too.
  CAPTURE(outcome.err);
  REQUIRE_FALSE(contains(outcome.err, ":CONSOLE"));
  Json seen = Json::parse(lines_of(outcome.out).at(2));
  CHECK(seen["requests"] == 0);
  return seen;
}

// The "flat" column of `pprof -top`.
LeafSums pprof_leaves(const std::string& pprof, const Arguments& arguments) {
  LeafSums sums;
  const std::string text = output_of(Arguments{pprof, "-top", "-nodefraction=0"} + arguments);
  for (const std::string& line : lines_of(text.substr(text.find("cum%")))) {
    std::istringstream fields(line);
    std::string flat, skipped, name;
    if (fields >> flat >> skipped >> skipped >> skipped >> skipped >> name && flat != "0")
      sums[name] = std::stoull(flat);
  }
  return sums;
}

}  // namespace

TEST_CASE("folded stacks add up to the sites") {
  const std::string mode = GENERATE("all", "4096");
  const Recording recording({program("known_sites"), "contend", "waiter"}, with_stacks(mode));
  const Json sites = recording.json({"sites"});
  const std::string folded = exported(recording.trace, "folded");
  CHECK(folded_leaves(folded) == by_function(sites, "live_at_peak_bytes"));
  CHECK(contains(folded, ";main;contend;exact;hold "));
  CHECK(folded_leaves(exported(recording.trace, "folded", {"--by", "allocated"})) ==
        by_function(sites, "allocated_bytes"));
  CHECK(static_cast<double>(
            folded_leaves(exported(recording.trace, "folded", {"--by", "wait"}))["wait_at_gate"]) ==
        Approx(1e9 * number(recording.json(), "run.sync.mutex.wait_seconds")));
}

TEST_CASE("the trace events hold each process and thread, and memory over time") {
  const Recording threaded({program("known_sites"), "contend", "a\"b\xff"});
  const Json report = threaded.json();
  std::set<Json> tids, names;
  double highest_heap = 0;
  const Json events = Json::parse(exported(threaded.trace, "perfetto"))["traceEvents"];
  for (const Json& event : events) {
    CHECK(event["pid"] == at(report, "processes.0.pid"));
    if (event["ph"] == "X") tids.insert(event["tid"]);
    if (event["ph"] == "M") names.insert(at(event, "args.name"));
    if (event["ph"] == "C" && event["name"] == "Heap")
      highest_heap = std::max(highest_heap, number(event, "args.live bytes"));
  }
  CHECK(tids ==
        std::set<Json>{at(report, "processes.0.threads.0.tid"), at(report, "processes.0.threads.1.tid")});
  CHECK(names.contains("a\"b\xef\xbf\xbd"));
  CHECK(highest_heap == number(report, "run.heap.max_live_bytes"));

  const Recording tree({program("known_sites"), "tree"});
  const Json tree_events = Json::parse(exported(tree.trace, "perfetto"))["traceEvents"];
  CHECK(std::count_if(tree_events.begin(), tree_events.end(),
                      [](const Json& event) { return event["ph"] == "X"; }) == 4);
}

TEST_CASE("an export never destroys a trace, and a failed write is an error") {
  const Recording recording({program("known_sites"), "exact"});
  const std::string before = read_file(recording.trace);
  for (const std::string& output :
       {recording.trace, std::string("/dev/full"), recording.scratch / "no/such"}) {
    const Outcome outcome = statreport({"export", "--format", "html", "-o", output, recording.trace});
    CHECK(outcome.status == 2);
    CHECK(contains(outcome.err, output));
  }
  CHECK(read_file(recording.trace) == before);
  CHECK(statreport({"export", "--format", "html", recording.trace, recording.trace}).status == 2);

  write_file(recording.scratch / "kept", "earlier");
  CHECK(statreport(
            {"export", "--format", "pprof", "-o", recording.scratch / "kept", recording.scratch / "none"})
            .status == 2);
  CHECK(read_file(recording.scratch / "kept") == "earlier");
}

TEST_CASE("several traces give each figure's spread, and the outlier") {
  const Scratch scratch;
  Arguments traces;
  for (const char* bytes : {"1000000", "9000000", "1100000", "1200000"}) {
    traces.push_back(scratch / bytes);
    output_of({program("known_sites"), "hold", bytes}, preloaded(traces.back(), with_stacks("all")));
  }
  const Json report = statreport_json(Arguments{"--json"} + traces);
  const Json& peak = report["figures"]["heap.max_live_bytes"];
  CHECK(peak["min"] == 1'000'000);
  CHECK(peak["median"] == 1'150'000);
  CHECK(peak["max"] == 9'000'000);
  CHECK(at(report, "outliers.0.trace") == traces[1]);
  CHECK(contains(statreport(traces).out, "Outlier: " + traces[1]));
  CHECK(contains(statreport({traces[0], traces[0]}).out, "No trace stands out"));
  CHECK(folded_leaves(exported(traces[0], "folded", {traces[1]})) == LeafSums{{"main", 10'000'000}});
}

TEST_CASE("the page zooms and searches, and names stay text", "[heavy]") {
  const std::string markup = "</script><!--<img src=x onerror=alert(1)>";
  const Scratch scratch;
  write_file(scratch / "names", "hold <u>hold</u><svg/onload=alert(1)></script>\n");
  output_of({"objcopy", "--strip-debug", "--redefine-syms", scratch / "names", program("known_sites"),
             scratch / "<u>"});
  const Recording recording({scratch / "<u>", "contend", "<u>thread</u>", markup}, with_stacks("all"));
  const Json seen = drive_page(recording.trace);

  CHECK(number(seen, "start.use_pool") == Approx(0.15).margin(0.01));
  CHECK(number(seen, "zoomed.pool_take") == 1);
  CHECK_FALSE(seen["zoomed"].contains("use_xmalloc"));
  CHECK(seen["reset"] == seen["start"]);
  CHECK(seen["matches"] == Json::array({"use_pool", "pool_take"}));
  CHECK(seen["matched"] == "Matched 195.3 KiB (15.0%)");
  CHECK(number(seen, "At end.use_pool") == Approx(0.6).margin(0.01));
  CHECK(number(seen, "Allocated.churn") == Approx(0.86).margin(0.01));
  CHECK(number(seen, "Lock wait.wait_at_gate") == 1);
  CHECK(seen["themeChanged"] == true);
  CHECK(seen["legendFollowsMouse"] == true);

  CHECK(seen["injected"] == 0);
  CHECK(seen["start"].contains("<u>hold</u><svg/onload=alert(1)></script>"));
  const auto section = [&](const std::string& name) { return seen["sections"].at(name).get<std::string>(); };
  CHECK(contains(section("header"), markup));
  CHECK(contains(section("threads"), "<u>thread</u>"));
  CHECK(contains(section("locks"), "gate"));
  CHECK(contains(section("summary"), "bytes allocated"));
}

TEST_CASE("the page of a tree without stacks still opens", "[heavy]") {
  const Recording recording({program("known_sites"), "tree"}, with_stacks("off"));
  const Json seen = drive_page(recording.trace);
  CHECK(contains(at(seen, "sections.code").get<std::string>(), "stacks were off"));
  CHECK(contains(at(seen, "sections.processes").get<std::string>(),
                 at(recording.json(), "processes.3.pid").dump()));
}

TEST_CASE("100,000 distinct stacks are all exported, and their page opens", "[heavy]") {
  const Recording recording({program("known_sites"), "branching"}, with_stacks("all"));
  CHECK(lines_of(exported(recording.trace, "folded")).size() == 100'000);
  CHECK(number(drive_page(recording.trace), "start.main") == 1);
}

TEST_CASE("pprof reads the export, and its entries are the sites", "[heavy]") {
  const std::string pprof = build_path("tests/pprof");
  if (!std::filesystem::exists(pprof)) {
    output_of({"go", "build", "-o", pprof, "github.com/google/pprof"},
              {.env = {{"GO111MODULE", "off"},
                       {"GOPATH", "/usr/share/gocode"},
                       {"GOFLAGS", ""},
                       {"GOCACHE", build_path("tests/go-cache")}},
               .timeout = std::chrono::seconds(300)});
  }
  const Recording recording({program("known_sites"), "contend", "waiter"}, with_stacks("all"));
  const Json sites = recording.json({"sites"});
  const std::string profile = recording.scratch / "heap.pb.gz";
  exported(recording.trace, "pprof", {"-o", profile});
  CHECK(read_file(profile).starts_with("\x1f\x8b"));
  CHECK(pprof_leaves(pprof, {"-unit=B", profile}) == by_function(sites, "live_at_peak_bytes"));
  CHECK(pprof_leaves(pprof, {"-unit=B", "-inuse_space", profile}) == by_function(sites, "live_at_end_bytes"));
  CHECK(pprof_leaves(pprof, {"-unit=B", "-alloc_space", profile}) == by_function(sites, "allocated_bytes"));
  CHECK(pprof_leaves(pprof, {"-alloc_objects", profile}) == by_function(sites, "allocation_count"));
  CHECK(pprof_leaves(pprof, {"-contentions", profile}) == LeafSums{{"wait_at_gate", 1}});

  const Recording other({program("known_sites"), "exact"}, with_stacks("all"));
  exported(recording.trace, "pprof", {other.trace, "-o", profile});
  CHECK(pprof_leaves(pprof, {"-unit=B", profile})["hold"] == 2'000'000);
}

TEST_CASE("pprof's first mapping is the program, wherever its stacks begin") {
  const Scratch scratch;
  std::filesystem::create_symlink(program("heap_threads"), scratch / "alias");
  const std::string way = GENERATE("directly", "by a link", "by exec");
  Arguments launcher{way == "by a link" ? scratch / "alias" : program("heap_threads")};
  if (way == "by exec") launcher.insert(launcher.begin(), "env");
  // Nearly all the bytes are allocated by threads, whose stacks begin in libc.
  const Recording recording(launcher + Arguments{"together", "1000"}, with_stacks("all"));
  const std::string profile = run({"gzip", "-d"}, {.input = exported(recording.trace, "pprof")}).out;

  // Field numbers of profile.proto.
  constexpr uint32_t kMapping = 3, kStringTable = 6, kMappingFile = 5;
  std::vector<std::string> strings;
  for (protozero::pbf_reader fields(profile); fields.next(kStringTable);)
    strings.push_back(fields.get_string());
  protozero::pbf_reader fields(profile);
  REQUIRE(fields.next(kMapping));
  protozero::pbf_reader mapping = fields.get_message();
  REQUIRE(mapping.next(kMappingFile));
  CHECK(strings.at(mapping.get_uint64()).ends_with("/heap_threads"));
}

TEST_CASE("the report of an MPI job names the rank that allocated most", "[heavy]") {
  const Scratch scratch;
  write_file(scratch / "job.c", R"(#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  void* volatile block = malloc(rank == 2 ? 80000000 : 10000000);
  if (rank == 2) printf("%d", getpid());
  MPI_Barrier(MPI_COMM_WORLD);
  free(block);
  return MPI_Finalize();
})");
  output_of({"mpicc", scratch / "job.c", "-o", scratch / "job"});
  const std::string pid =
      output_of({"mpirun", "-n", "4", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,vader",
                 "--mca", "oob_tcp_if_include", "lo", "-x", "LD_PRELOAD=" + shim_path(), "-x",
                 "LIBSTAT_OUTPUT=" + scratch / "rank-%h-%p", scratch / "job"},
                {.env = {{"OMPI_ALLOW_RUN_AS_ROOT", "1"}, {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"}}});
  Arguments traces;
  for (const std::string& name : scratch.names()) {
    if (name.starts_with("rank-")) traces.push_back(scratch / name);
  }
  REQUIRE(traces.size() == 4);
  const std::string report = statreport(traces).out;
  CHECK(
      contains(lines_of(report.substr(report.find("Outlier:"))).at(0), "-" + pid + " (pid " + pid + " on "));
}

}  // namespace libstat::test
