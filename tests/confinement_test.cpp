// Runs that start under a seccomp filter or a ulimit, in a namespace, or on a full disk.
#include <unistd.h>

#include "tests/support/loss.h"
#include "tests/support/small_disk.h"

namespace libstat::test {

TEST_CASE("a seccomp filter from before the run kills nothing, and costs no figure") {
  const Scratch scratch;
  output_of(
      {program("service_manager"), "env", "LD_PRELOAD=" + shim_path(), program("resident_parts"), "keep"},
      {.env = {{"LIBSTAT_STACKS", GENERATE("auto", "all")}}, .directory = scratch.path()});
  const Json totals = statreport_json({"--json", scratch / "trace.bin"})["run"];
  CHECK(number(totals, "heap.allocated_bytes") == 580e6);
  CHECK(number(totals, "memory.breakdown.mapped_bytes") == Approx(32e6).epsilon(0.1));
}

TEST_CASE("a program started under a tight ulimit runs as it does alone") {
  const std::string limit = GENERATE("-f 0", "-f 1", "-f 8", "-f 20", "-f 40", "-f 100", "-v 8000",
                                     "-v 30000", "-d 3000", "-s 64", "-n 4");
  const std::string stacks = GENERATE("auto", "all");
  CAPTURE(limit, stacks);
  const Scratch scratch;
  const Outcome outcome = run({"sh", "-c", "ulimit " + limit + R"( && LD_PRELOAD=$0 exec "$1" many 20)",
                               shim_path(), program("family")},
                              {.env = {{"LIBSTAT_STACKS", stacks}}, .directory = scratch.path()});
  CHECK(outcome.status == 0);
  CHECK(outcome.err.empty());
  // These may leave no room for a trace's first process.
  const bool is_too_tight = limit.starts_with("-f") && limit != "-f 100";
  if (is_too_tight && is_refused(scratch / "trace.bin")) return;
  const Json totals = statreport_json({"--json", scratch / "trace.bin"})["run"];
  CHECK(
      (at(totals, "heap.allocated_bytes") == 60'000 || is_partial(totals["notes"], "heap.allocated_bytes")));
}

TEST_CASE("a child in a new pid namespace joins the tree") {
  if (!can_mount()) return;
  const Json report = record({"unshare", geteuid() == 0 ? "-pf" : "-Urpf", "--mount-proc", program("family"),
                              "posix_spawn", "SIGKILL", "waitpid"});
  const Json& child = report["processes"].back();
  CHECK(report["processes"].size() == 4);
  CHECK(number(child, "heap.allocated_bytes") == 300'000);
  CHECK(at(child, "end.kind") == "signalled");
  CHECK(child["parent_id"] == at(report, "processes.2.id"));
  CHECK(at(report, "processes.1.parent_id") == at(report, "processes.0.id"));
  CHECK_FALSE(has_note(report["run"], "process_not_observed"));
}

TEST_CASE("a full or read-only disk leaves the program alone") {
  if (!can_mount()) return;
  const std::string preparation =
      GENERATE("head -c 1M /dev/zero >$DISK/filler 2>/dev/null || true", "mount -t tmpfs -o ro tmpfs $DISK");
  const Outcome outcome =
      on_small_disk(Scratch(), "size=64k", preparation + "\nrecorded $PROGRAMS/heap_calls mixed");
  CAPTURE(preparation, outcome.err);
  CHECK(outcome.status == 0);
  CHECK(outcome.err.empty());
  CHECK(outcome.out == output_of({program("heap_calls"), "mixed"}));
}

TEST_CASE("a disk that fills up leaves the program alone, and the report says what was lost") {
  if (!can_mount()) return;
  const std::string size = GENERATE("4k", "16k", "32k", "100k");
  const auto [command, bytes] = GENERATE(
      table<std::string, double>({{"family many 100", 300e3}, {"heap_threads brief 3 500", 1500e3}}));
  const Scratch scratch;
  const Outcome outcome =
      on_small_disk(scratch, "size=" + size, "recorded $PROGRAMS/" + command + "\ncp $DISK/* .");
  CAPTURE(size, command, outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(outcome.err.empty());
  const Outcome read = statreport({"--json", scratch / "trace.bin"});
  if (size == "4k" && read.status == 2) return;
  const Json totals = Json::parse(read.out)["run"];
  CHECK((is_partial(totals["notes"], "heap.allocated_bytes") ||
         number(totals, "heap.allocated_bytes") >= bytes));
}

}  // namespace libstat::test
