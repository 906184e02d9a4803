// The memory of a service with workers. programs/worker_pool.c measures the truth.
#include <csignal>

#include "reporter/model/notes.h"
#include "tests/support/test.h"

namespace libstat::test {
namespace {

constexpr double kMebibyte = 1 << 20;

}  // namespace

TEST_CASE("a tree's RSS counts shared pages once") {
  const auto [kind, live_mebibytes, mapped_mebibytes] = GENERATE(table<std::string, double, double>(
      {{"idle", 96, 0}, {"rewrite", 160, 0}, {"map", 96, 64}, {"shared", 0, 96}}));
  const Recording recording({program("worker_pool"), kind});
  const Json run = recording.json()["run"];
  CAPTURE(kind, run["memory"]);
  CHECK(number(run, "memory.max_rss_bytes") == Approx(std::stod(recording.outcome.out)).epsilon(0.1));
  CHECK(number(run, "memory.breakdown.live_bytes") / kMebibyte == Approx(live_mebibytes).margin(12));
  CHECK(number(run, "memory.breakdown.mapped_bytes") / kMebibyte == Approx(mapped_mebibytes).margin(12));
  CHECK(run["notes"].empty());
}

TEST_CASE("what is live at the end is in the processes that are there, also in a copy of the trace") {
  const Scratch scratch;
  const Background pool({program("worker_pool"), "rewrite", "stay"}, preloaded(scratch / "live.bin"));
  pool.wait_for_output("ready");
  std::filesystem::copy_file(scratch / "live.bin", scratch / "copy.bin");
  for (const char* name : {"live.bin", "copy.bin"}) {
    CAPTURE(name);
    const Json sites = statreport_json({"sites", "--by", "end", "--json", scratch / name});
    CHECK(number(sites, "exact_total") == 96 * kMebibyte);
    CHECK(number(sites, "sum.live_at_end_bytes") == 96 * kMebibyte);
    CHECK(number(statreport_json({"--json", scratch / name}), "run.memory.max_rss_bytes") ==
          Approx(std::stod(pool.out())).epsilon(0.1));
  }
  const Json snapshot = statreport_json({"--json", scratch / "copy.bin"});
  pool.signal(SIGKILL);
  CHECK(statreport_json({"--json", scratch / "copy.bin"}) == snapshot);
}

TEST_CASE("mappings are split by the callers of their wrapper, and rank beside heap sites") {
  const Recording recording({program("worker_pool"), "map"});
  for (const char* view : {"memory", "sites"}) {
    const Json report = recording.json({view});
    CHECK(at(report, "mappings.0.stack.1.function") == "map_buffers");
    CHECK(number(report, "mappings.0.resident_bytes") == Approx(12 * kMebibyte).epsilon(0.1));
    CHECK(at(report, "mappings.1.stack.1.function") == "map_index");
    CHECK(contains(statreport({view, recording.trace}).out, "map_index"));
  }
}

TEST_CASE("threads' stacks are a part of RSS, which format 1 does not have") {
  const Json parts = at(record({program("worker_pool"), "stacks"}), "run.memory.breakdown");
  CHECK(number(parts, "stack_bytes") == Approx(16 * kMebibyte).epsilon(0.1));
  CHECK(number(parts, "other_bytes") < 2 * kMebibyte);
  const Json old = statreport_json({"--json", source_path("tests/traces/v1-locks.bin")});
  CHECK(at(old, "run.memory.breakdown.stack_bytes").is_null());
}

TEST_CASE("a run's note about a loss gives the sum over its processes") {
  Run run;
  for (const uint64_t lost_count : {3, 40, 500}) {
    Image image;
    image.process.lost.records = lost_count;
    Process& process = run.processes.emplace_back();
    process.notes = process_notes(process, &image);
  }
  gather_notes(run);
  CHECK(run.notes[0].code == "records_lost");
  CHECK(contains(run.notes[0].message, "543 records in all"));
}

TEST_CASE("a wait that _FORTIFY_SOURCE has renamed still brings a sample") {
  const std::string call = GENERATE("poll", "ppoll");
  CAPTURE(call);
  REQUIRE(contains(read_file(program("fortified_waits")), "__" + call + "_chk"));
  CHECK(number(Recording({program("fortified_waits"), call}).json(), "run.memory.max_rss_bytes") > 40e6);
}

}  // namespace libstat::test
