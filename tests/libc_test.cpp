// The same shim on other C libraries. libc/cc.sh builds the programs for each.
#include "tests/support/hazards.h"
#include "tests/support/sites.h"

namespace libstat::test {
namespace {

const Arguments kOtherLibcs = {"glibc-2.17", "glibc-2.28", "glibc-2.34", "glibc-newest", "musl"};

// Builds a C file of the tests, and its plugin if it has one, into `scratch`. Returns the program.
std::string build_for(const std::string& libc, const std::string& source, const Scratch& scratch,
                      const Arguments& flags) {
  std::string path = scratch / (libc + "-" + std::filesystem::path(source).stem().string());
  const Arguments compile = {source_path("tests/libc/cc.sh"),
                             libc,
                             "-I" + source_path(""),
                             "-O1",
                             "-g",
                             "-fno-builtin",
                             source_path(source)};
  output_of(compile + flags + Arguments{"-ldl", "-o", path});
  if (contains(read_file(source_path(source)), "// plugin: yes"))
    output_of(compile + flags + Arguments{"-DPLUGIN", "-shared", "-fPIC", "-pthread", "-o", path + ".so"});
  return path;
}

const std::string& any_libc_on(const std::string& libc) {
  static const Scratch scratch;
  static std::map<std::string, std::string> built;
  if (!built.contains(libc)) built[libc] = build_for(libc, "tests/programs/any_libc.c", scratch, {});
  return built[libc];
}

void check_heap(const std::string& any_libc) {
  const Recording recording({any_libc, "heap"});
  REQUIRE(recording.outcome.status == 0);
  const Json ledger = Json::parse(recording.outcome.out);
  const Json report = recording.json();
  for (const char* key : {"allocated_bytes", "allocation_count", "free_count", "copied_bytes",
                          "end_live_bytes", "max_live_bytes"}) {
    INFO(key);
    CHECK(number(at(report, "run.heap"), key) == number(ledger, key));
  }
}

void check_plugin(const std::string& any_libc) {
  const Recording recording({any_libc, "plugin", any_libc + ".so"}, with_stacks("all"));
  REQUIRE(recording.outcome.status == 0);
  const Json report = recording.json();
  CHECK(number(report, "run.tasks.count") == 2);
  CHECK(number(report, "run.sync.mutex.contended_count") == 1);
  CHECK(number(report, "run.sync.futex.count") == 1);
  const Json sites = recording.json({"sites"});
  CHECK(at(sites, "sites.0.live_at_peak_bytes") == 5'000'000);
  CHECK(at(sites, "sites.0.stack.0.function") == "inner");
  CHECK(at(sites, "sites.0.stack.1.function") == "outer");
  CHECK(at(sites, "sites.0.stack.2.function") == "main");
  CHECK(at(sites, "sites.1.live_at_peak_bytes") == 3'000'000);
  CHECK(at(sites, "sites.1.stack.0.function") == "wait_at_gate");
}

void check_known_answers(const std::string& any_libc) {
  check_heap(any_libc);
  check_plugin(any_libc);
  CHECK(Recording({any_libc, "look"}).outcome.out == output_of({any_libc, "look"}));
  CHECK(number(record({any_libc, "futex"}), "run.sync.futex.count") == 1);
  CHECK(number(record({any_libc, "fork"}), "processes.1.heap.allocated_bytes") == 1'000'000);
  const Json ended = Recording({any_libc, "status"}).json();
  CHECK(at(ended, "processes.0.end.status") == 7);
  CHECK(at(ended, "processes.0.command") == Json{any_libc, "status"});
}

}  // namespace

TEST_CASE("the shim needs only libc.so.6, and no version of it") {
  const std::string dynamic = output_of({"readelf", "--dynamic", shim_path()});
  CHECK(dynamic.find("(NEEDED)") == dynamic.rfind("(NEEDED)"));
  CHECK(contains(dynamic, "[libc.so.6]"));
  CHECK_FALSE(contains(dynamic, "(VERNEED)"));
}

TEST_CASE("a program finds no function that its libc lacks") {
  const Arguments command = {program("any_libc"), "look"};
  CHECK(Recording(command).outcome.out == output_of(command));
}

TEST_CASE("every libc gives the known answers", "[heavy]") {
  for (const std::string& libc : kOtherLibcs + Arguments{"host"}) {
    DYNAMIC_SECTION(libc) {
      check_known_answers(any_libc_on(libc));
    }
  }
}

TEST_CASE("one run records programs on different libcs", "[heavy]") {
  Arguments command;
  for (const std::string& libc : kOtherLibcs) command = command + Arguments{any_libc_on(libc), "exec"};
  const Json report = record(command + Arguments{program("any_libc"), "heap"});
  Arguments versions;
  for (const Json& process : report["processes"]) versions.push_back(process["libc_version"]);
  REQUIRE(versions.size() == kOtherLibcs.size() + 1);
  CHECK(Arguments(versions.begin(), versions.begin() + 3) == Arguments{"2.17", "2.28", "2.34"});
  CHECK(versions[4] == "musl");
  CHECK(at(report, "processes.4.allocator") == "musl");
}

TEST_CASE("awkward programs behave on every libc as they do alone", "[heavy]") {
  const std::set<std::string> chosen = {"abort",
                                        "immediate_exit",
                                        "dlopen_while_allocating",
                                        "early_and_late_threads",
                                        "fork_while_allocating",
                                        "generated_code",
                                        "loader_lock_held",
                                        "process_title",
                                        "vfork_spawn"};
  size_t count = 0;
  for (const Hazard& hazard : read_hazards()) {
    if (!chosen.contains(hazard.name)) continue;
    count++;
    for (const std::string& libc : kOtherLibcs) {
      CAPTURE(hazard.name, libc);
      const Scratch scratch;
      const Arguments flags = words_of(hazard, "build") + Arguments{"-pthread"};
      Hazard expected = hazard;
      // musl runs no .preinit_array, where this one makes half of its calls.
      if (libc == "musl" && hazard.name == "early_and_late_threads") expected.header["min-bytes"] = "2000000";
      check_hazard(expected, build_for(libc, "tests/hazards/" + hazard.name + ".c", scratch, flags));
    }
  }
  CHECK(count == chosen.size());
}

TEST_CASE("a child from pidfd_spawn joins the run", "[heavy]") {
  const Scratch scratch;
  const Json report = record(
      {build_for("glibc-newest", "tests/libc/pidfd_spawn.c", scratch, {}), program("any_libc"), "status"});
  REQUIRE(report["processes"].size() == 2);
  CHECK(at(report, "processes.1.observed") == true);
  CHECK(at(report, "processes.1.end.status") == 7);
}

}  // namespace libstat::test
