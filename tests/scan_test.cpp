// The scan for memory that nothing points to: `run --leaks` and `leaks --scan`.
#include <sys/wait.h>

#include <csignal>
#include <random>
#include <regex>

#include "reporter/scan/blocks.h"
#include "reporter/tracing/pause.h"
#include "tests/support/sites.h"

namespace libstat::test {
namespace {

using BytesByFunction = std::map<std::string, uint64_t>;

const BytesByFunction kKnownLeaks = {{"lose_plain", 1000 * 100},      {"lose_ring", 500 * 48},
                                     {"lose_large", 300'000 + 72},    {"lose_behind_freed", 333},
                                     {"lose_odd_shapes", 5000 + 700}, {"lose_in_thread", 111 + 222 + 444},
                                     {"lose_last", 100'008}};

uint64_t total_of(const BytesByFunction& leaks) {
  uint64_t total = 0;
  for (const auto& [function, bytes] : leaks) total += bytes;
  return total;
}

std::string any_allocator() {
  return GENERATE(as<std::string>(), "glibc", "mimalloc", "jemalloc", "tcmalloc");
}

Arguments lost_blocks(const std::string& scene, const std::string& ending) {
  return {program("lost_blocks"), scene, ending};
}

struct ScannedRun {
  explicit ScannedRun(const Arguments& command, const Arguments& options = {})
      : outcome(statreport(Arguments{"run", "--leaks", "-o", trace} + options + Arguments{"--"} + command)) {}

  Json report() const { return statreport_json({"--json", trace}); }
  Json unreachable() const { return statreport_json({"leaks", "--json", trace}).at("unreachable"); }

  Scratch scratch;
  std::string trace = scratch / "trace.bin";
  Outcome outcome;
};

// A scene that waits under `statreport run` until it is told to end.
struct Service {
  Service(const std::string& scene, const Arguments& options)
      : runner(Arguments{statreport_path(), "run", "-o", trace} + options + Arguments{"--"} +
               lost_blocks(scene, "wait")) {
    runner.wait_for_output("\n");
    pid = std::stoi(runner.out().substr(std::strlen("ready ")));
  }

  Json scan() const { return statreport_json({"leaks", "--scan", "--json", trace}).at("unreachable"); }

  std::string status(const std::string& label) const {
    const std::string text = read_file("/proc/" + std::to_string(pid) + "/status");
    std::smatch found;
    std::regex_search(text, found, std::regex(label + ":\t(\\w+)"));
    return found[1];
  }

  int finish() {
    kill(pid, SIGUSR1);
    return runner.wait().status;
  }

  Scratch scratch;
  std::string trace = scratch / "trace.bin";
  Background runner;
  pid_t pid = 0;
};

// Definitely and indirectly lost.
double lost_by_valgrind(const Arguments& command) {
  std::string log =
      run(Arguments{"valgrind", "--leak-check=summary", "--run-libc-freeres=yes"} + command).err;
  std::erase(log, ',');
  std::smatch found;
  REQUIRE(std::regex_search(log, found, std::regex("definitely lost: (\\d+)[^]*indirectly lost: (\\d+)")));
  return std::stod(found[1]) + std::stod(found[2]);
}

}  // namespace

TEST_CASE("a scan at exit finds each lost block and no other") {
  const std::string allocator = any_allocator();
  const std::string ending = GENERATE("return", "exit", "_exit", "signal");
  CAPTURE(allocator, ending);
  const ScannedRun scanned(lost_blocks("reused", ending), {"--allocator", allocator});
  CHECK(scanned.outcome.status == (ending == "signal" ? 128 + SIGTERM : 0));
  const Json unreachable = scanned.unreachable();
  CHECK(by_function(unreachable, "bytes") == kKnownLeaks);
  CHECK(unreachable.at("block_count") == 1510);
  CHECK(number(scanned.report(), "run.heap.unreachable_bytes") == total_of(kKnownLeaks));
}

TEST_CASE("a block that is held in an unusual place is not lost") {
  const std::string allocator = any_allocator();
  const std::string scene = GENERATE("sly", "coroutine");
  CAPTURE(allocator, scene);
  CHECK(ScannedRun(lost_blocks(scene, "exit"), {"--allocator", allocator}).unreachable().at("bytes") == 0);
}

TEST_CASE("each process of a tree answers for its own leaks") {
  const ScannedRun scanned(Arguments{"sh", "-c", "exec \"$@\"", "sh"} + lost_blocks("family", "return"));
  CHECK(by_function(scanned.unreachable(), "bytes") ==
        BytesByFunction{{"lose_plain", 100'000}, {"lose_in_child", 3 * 777}});
  const Json report = scanned.report();
  CHECK(number(report, "run.heap.unreachable_bytes") == 100'000 + 3 * 777);
  CHECK_FALSE(has_note(report.at("run"), "not_scanned"));
}

TEST_CASE("a program that another thread than the first has started by exec is scanned") {
  CHECK(by_function(ScannedRun(lost_blocks("exec", "exit")).unreachable(), "bytes") == kKnownLeaks);
}

TEST_CASE("a process whose main thread has ended is scanned") {
  CHECK(ScannedRun(lost_blocks("headless", "return")).unreachable().at("bytes") == 100'000);
  Service service("headless", {});
  // A stale word may keep a block, as in any running program.
  const uint64_t bytes = service.scan().at("bytes");
  CHECK(bytes <= 100'000);
  CHECK(bytes >= 99'000);
  CHECK(service.finish() == 0);
}

TEST_CASE("without a scan the figure is unknown") {
  CHECK(at(record(lost_blocks("known", "return")), "run.heap.unreachable_bytes").is_null());
  const ScannedRun killed(lost_blocks("known", "kill"));
  CHECK(killed.outcome.status == 128 + SIGKILL);
  CHECK(killed.unreachable().is_null());
  CHECK(has_note(killed.report().at("run"), "not_scanned"));
}

TEST_CASE("check limits the unreachable bytes") {
  const auto status_of_check = [](const std::string& scene) {
    const ScannedRun scanned(lost_blocks(scene, "return"));
    return statreport({"check", "--max", "heap.unreachable_bytes=0", scanned.trace}).status;
  };
  CHECK(status_of_check("sly") == 0);
  CHECK(status_of_check("known") == 1);
}

TEST_CASE("a scan of a running program finds its lost blocks, and the program does not notice") {
  const std::string allocator = any_allocator();
  const std::string stacks = GENERATE("all", "auto", "off");
  CAPTURE(allocator, stacks);
  Service service("known", {"--allocator", allocator, "--stacks", stacks});
  const Json unreachable = service.scan();
  // New blocks are not cleared here, so a stale word in one may keep a few.
  CHECK(unreachable.at("bytes") <= total_of(kKnownLeaks));
  CHECK(unreachable.at("bytes") >= 0.99 * total_of(kKnownLeaks));
  if (stacks == "all") {
    for (const auto& [function, bytes] : by_function(unreachable, "bytes"))
      CHECK(bytes <= kKnownLeaks.at(function));
  }
  CHECK(service.finish() == 0);
  CHECK(statreport_json({"leaks", "--json", service.trace}).at("unreachable").at("bytes") ==
        unreachable.at("bytes"));
}

TEST_CASE("a block in the middle of a realloc or on its way to a new thread is not lost") {
  const std::string allocator = any_allocator();
  CAPTURE(allocator);
  Service service("parked", {"--allocator", allocator});
  CHECK(service.scan().at("bytes") == 0);
  CHECK(service.finish() == 0);
  CHECK(ScannedRun(lost_blocks("parked", "exit"), {"--allocator", allocator}).unreachable().at("bytes") == 0);
}

TEST_CASE("a program that keeps starting threads can be scanned again and again") {
  Service service("busy", {});
  for (int i = 0; i < 4; i++) CHECK(service.scan().at("bytes") == 0);
  CHECK(service.finish() == 0);
}

TEST_CASE("a scan leaves a stopped program stopped") {
  Service service("sly", {});
  kill(service.pid, SIGSTOP);
  wait_until("it stops", [&] { return service.status("State") == "T"; });
  CHECK(service.scan().at("bytes") == 0);
  wait_until("it stops again", [&] { return service.status("State") == "T"; });
  kill(service.pid, SIGCONT);
  CHECK(service.finish() == 0);
}

TEST_CASE("a program runs on when a scan is killed in the middle of its pause") {
  Service service("known", {});
  const pid_t scanner = fork();
  if (scanner == 0) {
    while_paused(ProcessHandle(service.pid), [&](const StoppedProcess&) {
      kill(service.pid, SIGUSR1);
      raise(SIGKILL);
    });
    _exit(EXIT_FAILURE);
  }
  int status = 0;
  waitpid(scanner, &status, 0);
  CHECK(WTERMSIG(status) == SIGKILL);
  CHECK(service.runner.wait().status == 0);
}

TEST_CASE("a program outlives a scanner that is killed") {
  Service service("busy", {"--leaks"});
  kill(std::stoi(service.status("TracerPid")), SIGKILL);
  wait_until("it is let go", [&] { return service.status("TracerPid") == "0"; });
  CHECK(service.finish() == 0);
  CHECK(has_note(statreport_json({"--json", service.trace}).at("run"), "not_scanned"));
}

TEST_CASE("signals and job control work as usual while exits are watched") {
  Service service("sly", {"--leaks"});
  // Ignored, so it must not end the program's wait.
  kill(service.pid, SIGWINCH);
  service.runner.signal(SIGTSTP);
  int status = 0;
  REQUIRE(waitpid(service.runner.pid(), &status, WUNTRACED) == service.runner.pid());
  CHECK(WIFSTOPPED(status));
  service.runner.signal(SIGCONT);
  CHECK(service.finish() == 0);
  CHECK(number(statreport_json({"--json", service.trace}), "run.heap.unreachable_bytes") == 0);
}

TEST_CASE("a scan that cannot be made says why") {
  Service service("sly", {"--leaks"});
  const Outcome traced = statreport({"leaks", "--scan", service.trace});
  CHECK(traced.status == 2);
  CHECK(contains(traced.err, "pid " + service.status("TracerPid") + " is tracing it already"));
  CHECK(service.finish() == 0);
  const Outcome ended = statreport({"leaks", "--scan", service.trace});
  CHECK(ended.status == 2);
  CHECK(contains(ended.err, "has no running process"));
}

TEST_CASE("a program that traces itself for LeakSanitizer still succeeds") {
  const ScannedRun scanned({build_path("tests/hazards/address_sanitizer")});
  CHECK(scanned.outcome.status == 0);
  CHECK(scanned.unreachable().is_null());
}

TEST_CASE("a later holder of a pid is not taken for the recorded process") {
  const Background other({"sleep", "60"});
  CHECK_FALSE(ProcessHandle::find({.pid = other.pid(), .start_ticks = 1}));
  CHECK(ProcessHandle::find({.pid = other.pid(), .seen_ns = monotonic_now_ns()}));
}

TEST_CASE("the index of blocks agrees with a plain search") {
  std::mt19937_64 random(1);
  std::vector<scan::Block> list;
  for (uint64_t start = 1 << 20; list.size() < 500;) {
    list.push_back({start, random() % (uint64_t{1} << random() % 25)});
    start = list.back().target().end + random() % (uint64_t{1} << random() % 25);
  }
  scan::Blocks blocks(list);
  for (const scan::Block& near : list) {
    for (const uint64_t pointer : {near.start - 1, near.start, near.target().end - 1, near.target().end}) {
      const auto wanted =
          std::ranges::find_if(list, [&](const auto& block) { return block.target().contains(pointer); });
      const scan::Block* found = blocks.find(pointer);
      REQUIRE((found == nullptr ? 0 : found->start) == (wanted == list.end() ? 0 : wanted->start));
    }
  }
}

TEST_CASE("a scan at exit agrees with Valgrind", "[heavy]") {
  const Arguments command =
      GENERATE(lost_blocks("reused", "return"), Arguments{"perl", "-e", "my %h = map { $_ => [$_] } 1..1000"},
               Arguments{"sort", source_path("README.md")});
  CAPTURE(command);
  CHECK(number(ScannedRun(command).report(), "run.heap.unreachable_bytes") ==
        Approx(lost_by_valgrind(command)).epsilon(0.01));
}

}  // namespace libstat::test
