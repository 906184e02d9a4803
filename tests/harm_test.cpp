// Harm that comparing a program's output cannot show: what a hook costs, takes or binds.
#include <unistd.h>

#include <csignal>
#include <regex>

#include "tests/support/instructions.h"

namespace libstat::test {
namespace {

// Every system call of a recorded command and its threads, with numbers in place of buffers.
std::vector<std::string> system_calls_of(const Arguments& command) {
  const Scratch scratch;
  output_of(Arguments{"strace", "-f", "-qq", "-e", "raw=mincore", "-s", "8", "-o", "log", "-E",
                      "LD_PRELOAD=" + shim_path()} +
                command,
            {.directory = scratch.path()});
  return lines_of(read_file(scratch / "log"));
}

struct KernelWork {
  long call_count = 0;
  long examined_bytes = 0;  // of address space, by mincore
  long read_bytes = 0;
};

// The work of each call that big_process marks.
std::vector<KernelWork> work_of_each_call(const std::vector<std::string>& log) {
  std::vector<KernelWork> calls;
  for (const std::string& line : log) {
    if (contains(line, "getsid(")) calls.emplace_back();
    if (calls.empty()) continue;
    calls.back().call_count++;
    if (contains(line, "mincore("))
      calls.back().examined_bytes += std::stol(line.substr(line.find(", ") + 2), nullptr, 0);
    if (contains(line, " read(") || contains(line, " pread64("))
      calls.back().read_bytes += std::stol(line.substr(line.rfind("= ") + 2));
  }
  return calls;
}

// The shim's functions that a library may have a namesake of. libc itself needs malloc's family.
std::set<std::string> hook_names() {
  static const std::regex kFunction(R"(.* [TWi] ([a-z]\w*)(@.*)?)");
  static const std::regex kAllocation(".*alloc.*|.*memalign|free");
  std::set<std::string> names;
  for (const std::string& line : lines_of(output_of({"nm", "-D", "--defined-only", shim_path()}))) {
    std::smatch match;
    if (std::regex_match(line, match, kFunction) && !std::regex_match(match.str(1), kAllocation))
      names.insert(match.str(1));
  }
  return names;
}

// Builds a library with `definition` and `use` for each name, and returns the names for which `use` is
// not 22 under the shim. In both, {0} stands for the name.
Arguments broken_namesakes(const std::set<std::string>& names, const std::string& definition,
                           const std::string& use) {
  std::string library;
  std::string uses;
  int index = 0;
  for (const std::string& name : names) {
    library += fmt::format(fmt::runtime(definition), name) + "\n";
    uses += fmt::format("if (index == {}) return {};\n", ++index, fmt::format(fmt::runtime(use), name));
  }
  const Scratch scratch;
  const Options in_scratch{.directory = scratch.path()};
  write_file(scratch / "library.c", library + "long use(int index) {\n" + uses + "return 0; }\n");
  write_file(scratch / "main.c", "long use(int); int main(int count) { return use(count) != 22; }\n");
  output_of({"cc", "-w", "-fno-builtin", "-shared", "-fPIC", "library.c", "-o", "library.so"}, in_scratch);
  output_of({"cc", "-w", "main.c", scratch / "library.so", "-o", "main"}, in_scratch);

  Arguments command = {scratch / "main"};
  Arguments broken;
  for (const std::string& name : names) {
    REQUIRE(run(command).status == 0);
    if (Recording(command).outcome.status != 0) broken.push_back(name);
    command.push_back(name);
  }
  return broken;
}

}  // namespace

TEST_CASE("no hook asks the kernel for work that grows with the heap or the address space") {
  const auto [shape, amount] = GENERATE(table<std::string, std::string>(
      {{"small_blocks", "600"}, {"large_blocks", "600"}, {"sparse", "1024"}}));
  CAPTURE(shape);
  const std::vector<std::string> log = system_calls_of({program("big_process"), shape, amount});
  const std::vector<KernelWork> calls = work_of_each_call(log);
  REQUIRE(calls.size() > 100);
  const auto most = [&](long KernelWork::*amount_of) {
    return std::ranges::max(calls, {}, amount_of).*amount_of;
  };
  // Each takes under a microsecond. Probing each of these blocks or each MiB would take thousands.
  CHECK(most(&KernelWork::call_count) <= 300);
  CHECK(most(&KernelWork::read_bytes) <= 1 << 20);
  // The kernel looks at a touched page in some nanoseconds, and at untouched space far faster.
  CHECK(most(&KernelWork::examined_bytes) <= (shape == "sparse" ? 4L << 30 : 512L << 20));
  // Reading either of these walks every page.
  CHECK(std::ranges::none_of(
      log, [](const std::string& line) { return contains(line, "smaps") || contains(line, "numa_maps"); }));
}

TEST_CASE("a mapping costs no more among 4,000 than among 40", "[heavy]") {
  const auto added_instructions = [](const std::string& count) {
    const Arguments command = {program("big_process"), "mappings", count};
    return instructions_of(command, shim_path()) - instructions_of(command, "");
  };
  // This allows for a search that takes logarithmic time.
  CHECK(added_instructions("4000") < 2 * added_instructions("40"));
}

TEST_CASE("no hook borrows the last descriptor of a program with threads") {
  const std::vector<std::string> log =
      system_calls_of({program("../hazards/scarce_descriptors"), "spare_one"});
  const auto line_with = [&](const char* text) {
    return std::ranges::find_if(log, [&](const std::string& line) { return contains(line, text); });
  };
  const auto freed = line_with("close(63");
  const auto done = line_with("done");
  REQUIRE(freed < done);
  CHECK(std::count_if(freed, done, [](const std::string& line) {
          return contains(line, "open") && line.ends_with("= 63");
        }) == 0);
}

TEST_CASE("a scattered heap costs little locked memory", "[heavy]") {
  const auto rss_kib = [](const std::string& preload) {
    const Scratch scratch;
    const Arguments as_root = geteuid() == 0 ? Arguments{} : Arguments{"sudo", "--non-interactive"};
    return std::stol(output_of(as_root + Arguments{"env", "LD_PRELOAD=" + preload, program("locked_arenas")},
                               {.directory = scratch.path()}));
  };
  CHECK(rss_kib(shim_path()) - rss_kib("") < 8 * 1024);
}

TEST_CASE("a library may use a hook's name that is a plain word, for a variable or for any function") {
  const std::set<std::string> words = {"abort",   "clone",  "close",  "daemon", "kill",   "pause",
                                       "poll",    "raise",  "read",   "select", "signal", "sleep",
                                       "syscall", "system", "usleep", "wait"};
  CHECK(broken_namesakes(words, "long {0} = 21;", "++{0}").empty());
  CHECK(broken_namesakes(words, "long {0}(long a, long b, long c, double d) {{ return a + b + c + d; }}",
                         "{0}(3, 5, 6, 8)")
            .empty());
}

TEST_CASE("a library's function that is named like another hook gets its call") {
  // A name with a standard's prefix can only be a wrapper, and nothing returns from an exit or a jump.
  std::set<std::string> names = hook_names();
  std::erase_if(names, [](const std::string& name) {
    return std::regex_match(name, std::regex("(pthread|posix|thrd)_.*|.*(exit|longjmp)"));
  });
  REQUIRE(names.contains("waitpid"));
  CHECK(broken_namesakes(names, "int {0}(int first) {{ return first; }}", "{0}(22)").empty());
}

TEST_CASE("loading the shim into a running program harms nothing") {
  const Arguments command = {program("loads_library"), shim_path(), GENERATE("local", "global")};
  const Scratch scratch;
  const Outcome outcome = run(command, {.directory = scratch.path()});
  CHECK(outcome.status == 0);
  CHECK(outcome.out + outcome.err == "done\n");
  CHECK(Recording(command).outcome.out == "done\n");
}

TEST_CASE("memory where an arena once was is not the allocator's") {
  const std::string kind = GENERATE("anonymous", "file");
  CAPTURE(kind);
  const Json parts = at(record({program("reused_arena"), kind}), "run.memory.breakdown");
  CAPTURE(parts);
  CHECK(number(parts, kind == "file" ? "file_bytes" : "other_bytes") >= 60e6);
  CHECK(number(parts, "retained_bytes") < 2e6);
}

TEST_CASE("a child that is reaped in a signal handler keeps its record") {
  const Json report =
      record({program("reaping_handler")}, {.env = {{"LIBSTAT_STACKS", GENERATE("auto", "all")}}});
  CHECK(std::ranges::count_if(report["processes"], [](const Json& process) {
          return at(process, "end.kind") == "signalled" && at(process, "end.signal") == SIGKILL;
        }) == 100);
  CHECK(at(report, "run.notes") == Json::array());
}

TEST_CASE("a child that is forked from a coroutine is recorded whole") {
  const Json report = record({program("coroutine_fork")});
  CHECK(at(report, "run.notes") == Json::array());
  const Json& child = report["processes"][1];
  CHECK(child["threads"].size() == 21);
  CHECK(number(child, "memory.breakdown.live_bytes") == Approx(100e6).epsilon(0.01));
}

}  // namespace libstat::test
