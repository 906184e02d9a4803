// Every way to start, replace, end and wait for a process. programs/family.c gives the true figures.
#include <csignal>

#include "tests/support/test.h"

namespace libstat::test {
namespace {

void check_ending(const Json& process, int status, int signal = 0) {
  INFO(process["end"]);
  CHECK(at(process, "end.kind") == (signal == 0 ? "exited" : "signalled"));
  if (signal == 0) CHECK(at(process, "end.status") == status);
  if (signal != 0) CHECK(at(process, "end.signal") == signal);
}

void check_not_observed(const Json& process) {
  CHECK(at(process, "heap.allocated_bytes").is_null());
  CHECK(at(process, "heap.max_live_bytes").is_null());
  CHECK(has_note(process, "process_not_observed"));
}

void check_many_children(int count) {
  const Recording recording({program("family"), "many", std::to_string(count)});
  const Json report = recording.json();
  CHECK(report["processes"].size() == count + 1U);
  CHECK(number(report, "run.heap.allocated_bytes") == 3000.0 * count);
  CHECK(number(report, "run.heap.free_count") == 3 * count);
  CHECK(std::filesystem::file_size(recording.trace) <= 16'384U * count);
}

}  // namespace

TEST_CASE("a copy of a process counts from zero, and inherits the live bytes") {
  const std::string start = GENERATE("fork", "_Fork", "forkpty", "clone", "SYS_clone", "SYS_clone3");
  const std::string stacks = GENERATE("auto", "all");
  CAPTURE(start, stacks);
  const Json report =
      record({program("family"), start, "_exit", "waitpid"}, {.env = {{"LIBSTAT_STACKS", stacks}}});
  REQUIRE(report["processes"].size() == 2);
  const Json& parent = report["processes"][0];
  const Json& child = report["processes"][1];
  CHECK(number(parent, "heap.allocated_bytes") == 1'500'000);
  CHECK(number(child, "heap.allocated_bytes") == 300'000);
  CHECK(number(child, "heap.inherited_bytes") == 1'000'000);
  CHECK(number(child, "heap.max_live_bytes") == 1'001'000);
  CHECK(number(child, "tasks.count") == 1);
  CHECK(child["parent_id"] == parent["id"]);
  CHECK(child["pid"] != parent["pid"]);
  CHECK(child["command"] == parent["command"]);
  CHECK(number(report, "run.heap.allocated_bytes") == 1'800'000);
  check_ending(child, 7);
  check_ending(parent, 0);
}

TEST_CASE("a spawned program joins the tree, and its parent learns how it ended") {
  const std::string start =
      GENERATE("fork_exec", "vfork", "clone_vfork", "posix_spawn", "posix_spawnp", "system", "popen");
  const bool killed = GENERATE(false, true);
  const std::string ending = killed ? "SIGKILL" : "exit";
  CAPTURE(start, ending);
  const Json report = record({program("family"), start, ending, "waitpid"});
  const Json& parent = report["processes"][0];
  const Json& child = report["processes"].back();
  CHECK(report["processes"].size() ==
        (start == "fork_exec" || start == "system" || start == "popen" ? 3 : 2));
  // popen allocates its stream.
  CHECK(number(parent, "heap.allocated_bytes") ==
        Approx(1'500'000).epsilon(0).margin(start == "popen" ? 2000 : 0));
  CHECK(number(child, "heap.allocated_bytes") == 300'000);
  CHECK(number(child, "heap.max_live_bytes") == 1000);
  CHECK(child["command"] == Json{program("family"), "child", ending});
  CHECK(at(report, "processes.1.parent_id") == parent["id"]);
  CHECK_FALSE(has_note(report["run"], "process_not_observed"));
  check_ending(child, 7, killed ? SIGKILL : 0);
  check_ending(parent, 0);
}

TEST_CASE("every form of exec starts a new image, and a failed one does not") {
  const std::string form = GENERATE("execl", "execlp", "execle", "execv", "execvp", "execvpe", "execve",
                                    "fexecve", "execveat", "SYS_execve", "thread");
  CAPTURE(form);
  const Recording recording({program("family"), "exec", form});
  CHECK(recording.outcome.status == 7);
  const Json images = recording.json()["processes"];
  REQUIRE(images.size() == 2);
  CHECK(number(images[0], "heap.allocated_bytes") ==
        Approx(1'000'000).epsilon(0).margin(form == "thread" ? 500 : 0));
  CHECK(at(images[0], "end.kind") == "replaced");
  CHECK(number(images[1], "heap.allocated_bytes") == 300'000);
  CHECK(images[1]["replaces_id"] == images[0]["id"]);
  CHECK(images[1]["pid"] == recording.outcome.pid);
  check_ending(images[1], 7);
}

TEST_CASE("every ending keeps the counts, and is known if anything saw it") {
  const auto [ending, signal] = GENERATE(table<std::string, int>({{"return", 0},
                                                                  {"exit", 0},
                                                                  {"_exit", 0},
                                                                  {"_Exit", 0},
                                                                  {"quick_exit", 0},
                                                                  {"exit_group", 0},
                                                                  {"abort", SIGABRT},
                                                                  {"fault", SIGSEGV},
                                                                  {"SIGTERM", SIGTERM},
                                                                  {"SIGKILL", SIGKILL}}));
  CAPTURE(ending);
  const Json watched = at(record({program("family"), "posix_spawn", ending, "waitpid"}), "processes.1");
  CHECK(number(watched, "heap.allocated_bytes") == 300'000);
  check_ending(watched, 7, signal);

  const Recording recording({program("family"), "child", ending});
  CHECK(recording.outcome.status == (signal == 0 ? 7 : 128 + signal));
  const Json unwatched = at(recording.json(), "processes.0");
  CHECK(number(unwatched, "heap.allocated_bytes") == 300'000);
  if (signal == 0 || at(unwatched, "end.kind") != "unknown") check_ending(unwatched, 7, signal);
}

TEST_CASE("every wait call tells how a child ended") {
  const std::string wait =
      GENERATE("wait", "wait3", "wait4", "waitid", "polling", "peek_first", "stopped_first");
  CAPTURE(wait);
  const Json report =
      record({program("family"), "fork", wait == "stopped_first" ? "SIGSTOP" : "SIGKILL", wait});
  REQUIRE(report["processes"].size() == 2);
  check_ending(report["processes"][1], 0, SIGKILL);
}

TEST_CASE("a daemon is recorded after its parent has gone") {
  const Scratch gate;
  const Recording recording({program("family"), "daemon", gate / "go"});
  wait_until("the daemon is in the trace", [&] { return recording.json()["processes"].size() == 2; });
  CHECK(at(recording.json(), "processes.1.end.kind") == "running");
  write_file(gate / "go", "");
  wait_until("the daemon ends", [&] { return at(recording.json(), "processes.1.end.kind") != "running"; });
  const Json report = recording.json();
  check_ending(report["processes"][0], 0);
  check_ending(report["processes"][1], 7);
  CHECK(number(report, "processes.1.heap.allocated_bytes") == 300'000);
}

TEST_CASE("children's peaks add up only if they overlap, and inherited blocks count once") {
  const bool at_once = GENERATE(true, false);
  const Json heap = at(record({program("family"), "overlap", at_once ? "yes" : "no"}), "run.heap");
  CAPTURE(at_once, heap);
  CHECK(number(heap, "max_live_bytes") == Approx(at_once ? 35e6 : 15e6).epsilon(0.01));
}

TEST_CASE("LIBSTAT_CHILDREN=0 records every image of the first pid, and nothing else") {
  const Recording recording({"env", program("family"), GENERATE("fork", "posix_spawn"), "exit", "waitpid"},
                            {.env = {{"LIBSTAT_CHILDREN", "0"}}});
  const Json report = recording.json();
  CHECK(recording.scratch.names() == Arguments{"trace.bin"});
  CHECK(number(report, "processes.1.heap.allocated_bytes") == 1'500'000);
  for (const Json& process : report["processes"])
    CHECK((process["pid"] == recording.outcome.pid || at(process, "heap.allocated_bytes").is_null()));
}

TEST_CASE("a child that cannot be recorded has null figures and a note") {
  const std::string launch =
      GENERATE(R"("$1")", R"(env -i "$0")", R"(env -u LD_PRELOAD "$0")", R"(env LIBSTAT_RUN=off "$0")");
  const bool replaces = GENERATE(false, true);
  CAPTURE(launch, replaces);
  const Recording recording({"sh", "-c",
                             replaces ? "exec " + launch + " child exit" : launch + " child exit; true",
                             program("family"), program("family_static")});
  const Json report = recording.json();
  const Json& child = report["processes"].back();
  CHECK(at(child, "command.1") == "child");
  check_not_observed(child);
  CHECK(has_note(report["run"], "process_not_observed"));
  if (!replaces) check_ending(child, 7);
}

TEST_CASE("300 short processes give exact totals, in 16 KiB of trace each") {
  check_many_children(300);
}

}  // namespace libstat::test
