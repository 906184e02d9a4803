// `statreport run`: what the program sees, how both end, and where the trace and the report go.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/test.h"

namespace libstat::test {
namespace {

// `statreport run`, in a directory of its own.
struct Launcher {
  [[nodiscard]] Arguments command(const Arguments& arguments) const {
    return Arguments{statreport_path(), "run", "-o", trace} + arguments;
  }
  Outcome operator()(const Arguments& arguments, const Environment& env = {}) const {
    return run(command(arguments), {.env = env, .directory = scratch.path()});
  }
  [[nodiscard]] Json json() const { return statreport_json({"--json", trace}); }

  Scratch scratch;
  std::string trace = scratch / "t.bin";
};

bool is_stopped(pid_t pid) {
  return contains(read_file(fmt::format("/proc/{}/stat", pid)), ") T ");
}

}  // namespace

TEST_CASE("run records a program and writes its summary to stderr") {
  const Launcher launch;
  const Outcome outcome = launch({"--", program("launched"), "hold", "1000000"});
  CHECK(outcome.status == 0);
  CHECK(outcome.out.empty());
  CHECK(contains(outcome.err, "1,000,000 bytes maximum residency"));
  CHECK(at(launch.json(), "processes").size() == 1);
}

TEST_CASE("run leaves the program's arguments, streams, descriptors and signals as they would be") {
  const Launcher launch;
  const Arguments odd_state{program("launched"), "odd-state"};
  const Arguments command{program("launched"), "state", "", "[a,b]", "--", "-s", "compare", "--help"};
  const std::string alone = output_of(odd_state + command, {.input = "fed in\n"});
  REQUIRE(contains(alone, fmt::format("ignored {}\n", SIGCHLD)));
  REQUIRE(contains(alone, "open 7\n"));
  CHECK(output_of(odd_state + launch.command(Arguments{"--"} + command), {.input = "fed in\n"}) == alone);
  CHECK(output_of(odd_state + launch.command(command), {.input = "fed in\n"}) == alone);

  const Arguments closed{"sh", "-c", "exec \"$@\" <&- 2>&-", "sh"};
  CHECK(output_of(closed + launch.command(command)) == output_of(closed + command));
  CHECK(at(launch.json(), "processes.0.end.kind") == "exited");
}

TEST_CASE("a pipe that the program closes does not stay open through run") {
  const Launcher launch;
  const Arguments pipeline{"sh", "-c", "\"$@\" | { cat; touch ended; }", "sh"};
  const Arguments waits{"sh", "-c", "exec >&-; until [ -e ended ]; do sleep 0.01; done"};
  CHECK(run(pipeline + launch.command(waits), {.directory = launch.scratch.path()}).status == 0);
}

TEST_CASE("run ends as its program did") {
  const Launcher launch;
  CHECK(launch({"sh", "-c", "exit 42"}).status == 42);
  const int signal = GENERATE(SIGKILL, SIGSEGV, SIGPIPE);
  const Outcome outcome = launch({"sh", "-c", fmt::format("ulimit -c 0; kill -{} $$", signal)});
  CHECK(outcome.wait_status == signal);
  CHECK(contains(outcome.err, "bytes allocated"));
  CHECK(at(launch.json(), "processes.0.end.signal") == signal);
}

TEST_CASE("a signal reaches the program once, whether it was sent to run or to its group") {
  const Launcher launch;
  Background running(launch.command({program("launched"), "count-signals"}));
  running.wait_for_output("ready");
  for (const pid_t target : {running.pid(), -running.pid(), -running.pid(), running.pid()})
    kill(target, SIGRTMIN);
  kill(running.pid(), SIGRTMIN + 1);
  CHECK(running.wait().out == "ready\n4\n");
}

TEST_CASE("run stops and continues with its program, and takes it along when killed") {
  const Launcher launch;
  Background running(launch.command({program("launched"), "count-signals"}));
  running.wait_for_output("ready");
  const pid_t child = at(launch.json(), "processes.0.pid");
  kill(running.pid(), SIGTSTP);
  wait_until("both stop", [&] { return is_stopped(child) && is_stopped(running.pid()); });
  kill(running.pid(), SIGCONT);
  wait_until("the program continues", [&] { return !is_stopped(child); });
  kill(running.pid(), SIGKILL);
  CHECK(running.wait().wait_status == SIGKILL);
  wait_until("the program ends", [&] { return at(launch.json(), "processes.0.end.kind") != "running"; });
}

TEST_CASE("run exits with 125, 126 or 127 when it cannot start, and leaves no trace") {
  const Launcher launch;
  write_file(launch.scratch / "text", "precious");
  write_file(launch.scratch / "orphan", "#!/no/such/interpreter\n");
  std::filesystem::permissions(launch.scratch / "orphan", std::filesystem::perms::owner_all);
  const auto [arguments, status] = GENERATE(table<Arguments, int>({
      {{"no-such-program"}, 127},
      {{"./orphan"}, 127},
      {{"./text"}, 126},
      {{"/"}, 126},
      {Arguments{}, 125},
      {{"--no-such-flag", "--", "true"}, 125},
      {{"--stacks", "some", "true"}, 125},
      {{"--stacks", "0", "true"}, 125},
      {{"--allocator", "nomalloc", "true"}, 125},
      {{"--allocator", "./text", "true"}, 125},
      {{"--per-thread", "true"}, 125},
      {{"--report", "absent/report", "true"}, 125},
      {{"--report", "t.bin", "true"}, 125},
      {{"--report", "text", "cat", "text"}, 125},
  }));
  CAPTURE(arguments);
  const Outcome outcome = launch(arguments);
  CHECK(outcome.status == status);
  CHECK(lines_of(outcome.err).size() == 1);
  CHECK(launch.scratch.names() == Arguments{"orphan", "text"});
  CHECK(read_file(launch.scratch / "text") == "precious");
}

TEST_CASE("run hands a script without an interpreter line to the shell") {
  const Launcher launch;
  write_file(launch.scratch / "script", "echo \"$1\"\n");
  std::filesystem::permissions(launch.scratch / "script", std::filesystem::perms::owner_all);
  CHECK(launch({"./script", "word"}).out == "word\n");
}

TEST_CASE("run gives a static program's time, RSS and status, but no heap and none of its own RSS") {
  const Launcher launch;
  CHECK(launch({program("launched_static"), "50"}).status == 7);
  const Json report = launch.json();
  CHECK(at(report, "run.heap.allocated_bytes").is_null());
  CHECK(at(report, "processes.0.heap.allocated_bytes").is_null());
  CHECK(at(report, "processes.0.heap.max_live_bytes").is_null());
  CHECK(has_note(report["processes"][0], "process_not_observed"));
  CHECK(at(report, "processes.0.end.kind") == "exited");
  CHECK(at(report, "processes.0.end.status") == 7);
  CHECK(number(report, "run.time.total.wall_seconds") > 0);
  CHECK(number(report, "run.memory.max_rss_bytes") == Approx(50 << 20).epsilon(0.05));

  launch({program("launched_static"), "1"});
  CHECK(number(launch.json(), "run.memory.max_rss_bytes") < 2.2 * (1 << 20));
}

TEST_CASE("run does not count its own work as the program's") {
  const Launcher launch;
  launch({program("launched_static")});
  // It takes about 25, and starting it about 70.
  CHECK(number(launch.json(), "run.kernel.page_faults") < 60);
}

TEST_CASE("run says where a diverted trace went, and keeps the file that was there") {
  const Launcher launch;
  write_file(launch.trace, "precious");
  const Outcome outcome = launch({"true"});
  CHECK(read_file(launch.trace) == "precious");
  REQUIRE(launch.scratch.names().size() == 2);
  CHECK(contains(outcome.err, launch.scratch.names()[1]));
}

TEST_CASE("run's flags and the variables choose what is recorded") {
  const Launcher launch;
  const Arguments command{"sh", "-c", "/bin/true hush; exit 0", "hush"};
  launch(command);
  CHECK(at(launch.json(), "processes").size() > 1);
  if (GENERATE(true, false)) {
    launch(Arguments{"--no-args", "--no-children"} + command);
  } else {
    launch(command, {{"LIBSTAT_ARGS", "0"}, {"LIBSTAT_CHILDREN", "0"}});
  }
  CHECK(at(launch.json(), "processes").size() == 1);
  CHECK_FALSE(contains(read_file(launch.trace), "hush"));
  CHECK(launch({"--stacks", "64KiB", "printenv", "LIBSTAT_STACKS"}).out == "65536\n");
}

TEST_CASE("run swaps the allocator, and fails if the swap did not take") {
  const Launcher launch;
  for (const std::string name : {"mimalloc", "jemalloc", "tcmalloc", "glibc"}) {
    CHECK(launch({"--allocator", name, "true"}, {{"LD_PRELOAD", "libjemalloc.so.2"}}).status == 0);
    CHECK(at(launch.json(), "processes.0.allocator") == name);
  }
  CHECK(launch({program("launched_on_jemalloc")}).out == "malloc new\n");
  CHECK(launch({"--allocator", "glibc", program("launched_on_jemalloc")}).out == "\n");
  const Outcome outcome = launch({"--allocator", "mimalloc", program("launched_static")});
  CHECK(outcome.status == 125);
  CHECK(contains(outcome.err, "did not run on mimalloc"));
}

TEST_CASE("run swaps operator new with malloc behind a wrapper") {
  const Launcher launch;
  const Arguments command{"--allocator", "glibc", "env", program("launched_on_jemalloc")};
  CHECK(launch(command).out == "\n");
  CHECK(number(launch.json(), "run.heap.allocated_bytes") >= 2000);
  CHECK_FALSE(has_note(launch.json()["run"], "heap_not_observed"));
  CHECK(launch(Arguments{"--no-children"} + command).out == "\n");
  CHECK(launch({"--allocator", "glibc", "env", program("own_new_on_jemalloc")}).status == 0);
}

TEST_CASE("a swapped allocator takes every standard call, and a call to the old one is noted") {
  const std::string allocator = GENERATE("glibc", "jemalloc", "tcmalloc");
  CAPTURE(allocator);
  const auto swapped = [&](const std::string& scenario) {
    const Launcher launch;
    REQUIRE(launch({"--allocator", allocator, program("launched_on_mimalloc"), scenario}).status == 0);
    return launch.json()["run"];
  };
  const Json plain = swapped("plain");
  CHECK(number(plain, "heap.large.max_live_bytes") == 1e6);
  CHECK_FALSE(has_note(plain, "heap_not_observed"));
  CHECK(has_note(swapped("own"), "heap_not_observed"));
  const Json plugin = swapped(program("second_allocator.so"));
  CHECK((number(plugin, "heap.large.max_live_bytes") == 10e6) != has_note(plugin, "heap_not_observed"));
}

TEST_CASE("run keeps an existing preload, after the shim") {
  const Launcher launch;
  const std::string preloads = launch({"printenv", "LD_PRELOAD"}, {{"LD_PRELOAD", "libm.so.6"}}).out;
  CHECK(preloads.ends_with("/libstat.so:libm.so.6\n"));
}

TEST_CASE("an installed tree works from a path with a space and a colon") {
  const Scratch scratch;
  const std::string tree = scratch / "my tools:1";
  for (const auto& [file, directory] :
       {std::pair(statreport_path(), "/bin"), std::pair(shim_path(), "/lib")}) {
    std::filesystem::create_directories(tree + directory);
    std::filesystem::copy(file, tree + directory);
  }
  const Outcome outcome = run({tree + "/bin/statreport", "run", "--json", "printenv", "LD_PRELOAD"},
                              {.directory = scratch.path()});
  CHECK(at(Json::parse(outcome.err), "processes.0.observed") == true);
  const std::filesystem::path link = lines_of(outcome.out).at(0);
  REQUIRE(std::filesystem::remove(link));
  std::filesystem::remove(link.parent_path());
}

TEST_CASE("--report keeps the report apart, and never erases the program's output") {
  const Launcher launch;
  const Outcome outcome = launch({"-t", "--report", "report", "sh", "-c", "echo oops >&2"});
  CHECK(outcome.err == "oops\n");
  CHECK(read_file(launch.scratch / "report").starts_with("<<ghc: "));
  CHECK(launch({"-t", "--report", "/dev/stdout", "echo", "first"}).out.starts_with("first\n<<ghc: "));
  CHECK(launch({"--report", "/dev/full", "true"}).status == 125);
  CHECK(launch({"--report", "/dev/full", "false"}).status == 1);
}

}  // namespace libstat::test
