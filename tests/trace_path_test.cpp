// Where a trace goes, and what it may hold.
#include <sys/stat.h>
#include <unistd.h>
#include <list>

#include "tests/support/test.h"

namespace libstat::test {
namespace {

Options recording_in(const Scratch& directory, Environment env = {}) {
  env["LD_PRELOAD"] = shim_path();
  return {.env = env, .directory = directory.path()};
}

Outcome run_child_in(const Scratch& directory, const Environment& env = {}) {
  Outcome outcome = run({program("family"), "child", "exit"}, recording_in(directory, env));
  CHECK(outcome.status == 7);
  CHECK((outcome.out + outcome.err).empty());
  return outcome;
}

pid_t first_pid_in(const std::string& trace) {
  return at(statreport_json({"--json", trace}), "processes.0.pid");
}

// The name that a trace takes when it cannot have trace.bin.
std::string set_aside(const Scratch& directory, pid_t pid) {
  for (const std::string& name : directory.names()) {
    if (name.starts_with("trace.bin.") && name.ends_with(fmt::format("-{}", pid))) return directory / name;
  }
  throw std::runtime_error(fmt::format("pid {} has no trace.bin.TIME-PID", pid));
}

}  // namespace

TEST_CASE("the trace is a private trace.bin, also in place of an empty file") {
  const Scratch directory;
  if (GENERATE(false, true)) write_file(directory / "trace.bin", "");
  const pid_t pid = run_child_in(directory).pid;
  CHECK(directory.names() == Arguments{"trace.bin"});
  CHECK(first_pid_in(directory / "trace.bin") == pid);
  CHECK(std::filesystem::status(directory / "trace.bin").permissions() == std::filesystem::perms(0600));
}

TEST_CASE("LIBSTAT_OUTPUT takes the pid, the host and the program") {
  const Scratch directory;
  const pid_t pid = run_child_in(directory, {{"LIBSTAT_OUTPUT", "%e on %h: %p"}}).pid;
  CHECK(directory.names() ==
        Arguments{fmt::format("family on {}: {}", lines_of(output_of({"uname", "-n"}))[0], pid)});
}

TEST_CASE("a preload given by a relative path still reaches a child in another directory") {
  const Scratch directory;
  std::filesystem::copy(shim_path(), directory / "libstat.so");
  const Outcome outcome = run({"sh", "-c", "cd / && /bin/true"},
                              {.env = {{"LD_PRELOAD", "./libstat.so"}}, .directory = directory.path()});
  CHECK(outcome.status == 0);
  CHECK(outcome.err.empty());
  CHECK(!has_note(at(statreport_json({"--json", directory / "trace.bin"}), "run"), "process_not_observed"));
}

TEST_CASE("a finished trace moves aside unchanged") {
  const Scratch directory;
  const pid_t first =
      run(Arguments{program("family"), "child", GENERATE("exit", "SIGKILL")}, recording_in(directory)).pid;
  const std::string content = read_file(directory / "trace.bin");
  const pid_t second = run_child_in(directory).pid;
  CHECK(first_pid_in(directory / "trace.bin") == second);
  CHECK((read_file(set_aside(directory, first)) == content));
}

TEST_CASE("a trace in use stays, even when only a daemon is left of its run") {
  const Scratch directory;
  const pid_t first = run({program("family"), "daemon", directory / "go"}, recording_in(directory)).pid;
  const pid_t second = run_child_in(directory).pid;
  write_file(directory / "go", "");
  CHECK(first_pid_in(directory / "trace.bin") == first);
  CHECK(first_pid_in(set_aside(directory, second)) == second);
  wait_until("the daemon's end is in the first trace", [&] {
    const Json processes = statreport_json({"--json", directory / "trace.bin"})["processes"];
    return processes.size() == 2 && at(processes, "1.end.status") == 7;
  });
}

TEST_CASE("anything else at the path is left alone") {
  const Scratch directory;
  const std::string path = directory / "trace.bin";
  const std::string kind = GENERATE("file", "short file", "link", "dangling link", "directory", "pipe");
  CAPTURE(kind);
  const std::string content = kind == "short file" ? "LIB" : std::string(10'000, 'x');
  write_file(kind.ends_with("file") ? path : directory / "other", content);
  if (kind.ends_with("link")) std::filesystem::create_symlink(kind == "link" ? "other" : "nowhere", path);
  if (kind == "directory") std::filesystem::create_directory(path);
  if (kind == "pipe") mkfifo(path.c_str(), 0600);
  const auto type = std::filesystem::symlink_status(path).type();
  const size_t count = directory.names().size();

  const pid_t pid = run_child_in(directory).pid;
  CHECK(first_pid_in(set_aside(directory, pid)) == pid);
  CHECK(directory.names().size() == count + 1);
  CHECK(std::filesystem::symlink_status(path).type() == type);
  CHECK(read_file(kind.ends_with("file") ? path : directory / "other") == content);
}

TEST_CASE("a path that cannot be written leaves the program alone") {
  const Scratch directory;
  const std::string path =
      GENERATE(as<std::string>(), "no/such/directory", std::string(300, 'n'), std::string(9000, 'n'));
  run_child_in(directory, {{"LIBSTAT_OUTPUT", path}});
  CHECK(directory.names().empty());
}

TEST_CASE("thirty runs at once give thirty whole traces, and keep the one before") {
  const Scratch directory;
  std::set<pid_t> pids = {run({program("family"), "many", "5"}, recording_in(directory)).pid};
  std::list<Background> runs;
  const Scratch gate;
  mkfifo((gate / "pipe").c_str(), 0600);
  // Each shell blocks in opening the pipe, so that one writer lets them all go.
  for (int i = 0; i < 30; i++) {
    runs.emplace_back(Arguments{"sh", "-c", R"(: <"$2"; LD_PRELOAD=$0 exec "$1" many 5)", shim_path(),
                                program("family"), gate / "pipe"},
                      Options{.directory = directory.path()});
  }
  const std::ofstream writer(gate / "pipe");
  for (Background& started : runs) pids.insert(started.wait().pid);

  std::set<pid_t> recorded;
  for (const std::string& name : directory.names()) {
    const Json report = statreport_json({"--json", directory / name});
    CHECK(report["processes"].size() == 6);
    CHECK(number(report, "run.heap.allocated_bytes") == 15'000);
    recorded.insert(at(report, "processes.0.pid").get<pid_t>());
  }
  CHECK(recorded == pids);
}

TEST_CASE("children join the first process's trace wherever they run") {
  const Scratch directory;
  const Scratch elsewhere;
  run({"sh", "-c", R"(cd "$0" && "$1" child exit; true)", elsewhere.path(), program("family")},
      recording_in(directory, {{"LIBSTAT_OUTPUT", "%p.bin"}}));
  CHECK(elsewhere.names().empty());
  REQUIRE(directory.names().size() == 1);
  CHECK(statreport_json({"--json", directory / directory.names()[0]})["processes"].back()["command"][1] ==
        "child");
}

TEST_CASE("a run whose trace was replaced does not write to the new file") {
  const Scratch directory;
  const std::string content(100'000, 'x');
  write_file(directory / "precious", content);
  CHECK(run({"sh", "-c", R"(mv precious trace.bin && "$0" many 20)", program("family")},
            recording_in(directory))
            .status == 0);
  CHECK((read_file(directory / "trace.bin") == content));
}

TEST_CASE("a trace holds no environment, and on request no arguments") {
  const bool with_arguments = GENERATE(true, false);
  const Recording recording(
      {"sh", "-c", R"("$0" child secret-argument; "$1" child secret-argument; true)", program("family"),
       program("family_static")},
      {.env = {{"TOKEN", "secret-variable"}, {"LIBSTAT_ARGS", with_arguments ? "1" : "0"}}});
  const std::string bytes = read_file(recording.trace);
  CHECK_FALSE(contains(bytes, "secret-variable"));
  CHECK(contains(bytes, "secret-argument") == with_arguments);
  CHECK(at(recording.json(), "processes.0.command.0") == "sh");
}

TEST_CASE("statreport does not push aside the trace that it reads") {
  const Scratch directory;
  run_child_in(directory);
  CHECK(statreport({"trace.bin"}, recording_in(directory)).status == 0);
  CHECK(directory.names() == Arguments{"trace.bin"});
}

}  // namespace libstat::test
