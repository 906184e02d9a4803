// Programs must behave under the shim as they do alone. tests/README.md describes the headers in hazards/.
#include <sstream>

#include "tests/support/test.h"

namespace libstat::test {
namespace {

struct Hazard {
  std::string name;
  std::map<std::string, std::string> header;
};

std::vector<Hazard> read_hazards() {
  const std::filesystem::directory_iterator listing(source_path("tests/hazards"));
  std::vector<Hazard> hazards;
  for (const auto& path : std::set<std::filesystem::path>(begin(listing), end(listing))) {
    Hazard hazard{path.stem(), {}};
    for (const std::string& line : lines_of(read_file(path))) {
      const size_t colon = line.find(": ");
      if (!line.starts_with("// ")) break;
      if (colon != std::string::npos) hazard.header[line.substr(3, colon - 3)] = line.substr(colon + 2);
    }
    if (hazard.header.contains("kind")) hazards.push_back(hazard);
  }
  return hazards;
}

std::string hazard_program(const std::string& name) {
  return build_path("tests/hazards/" + name);
}

double bytes_of_pid(const Json& report, pid_t pid) {
  double bytes = 0;
  for (const Json& process : report["processes"]) {
    const Json& allocated = at(process, "heap.allocated_bytes");
    if (process["pid"] == pid && !allocated.is_null()) bytes += allocated.get<double>();
  }
  return bytes;
}

// One list of arguments for each of the hazard's cases.
std::vector<Arguments> cases_of(const Hazard& hazard) {
  if (!hazard.header.contains("cases")) return {{}};
  std::vector<Arguments> cases;
  std::istringstream words(hazard.header.at("cases"));
  for (std::string word; words >> word;) cases.push_back({word});
  return cases;
}

// In a long output, only these lines are worth showing.
std::string lines_only_in(const std::string& text, const std::string& other) {
  std::string lines;
  for (const std::string& line : lines_of(text)) lines += contains(other, line) ? "" : line + "\n";
  return lines;
}

void check_hazard(const Hazard& hazard, const Arguments& arguments) {
  INFO(hazard.header.at("kind"));
  CAPTURE(arguments);
  Arguments command = Arguments{hazard_program(hazard.name)} + arguments;
  if (hazard.header.contains("plugin")) command.push_back(command[0] + ".so");
  const Scratch directory;
  Options options{.directory = directory.path(), .timeout = std::chrono::seconds(30)};
  const Outcome alone = run(command, options);
  {
    INFO(alone.out);
    REQUIRE(alone.status == std::stoi(hazard.header.at("exit")));
  }

  for (const char* stacks : {"auto", "all"}) {
    CAPTURE(stacks);
    options.env["LIBSTAT_STACKS"] = stacks;
    const Recording recording(command, options);
    CHECK(recording.outcome.wait_status == alone.wait_status);
    INFO("alone:\n"
         << lines_only_in(alone.out, recording.outcome.out) << "recorded:\n"
         << lines_only_in(recording.outcome.out, alone.out));
    CHECK((recording.outcome.out == alone.out));
    CHECK(recording.outcome.err == alone.err);
    const Json report = recording.json();
    INFO(at(report, "run.notes"));
    if (!hazard.header.contains("or-note") || !has_note(report["run"], hazard.header.at("or-note")))
      CHECK(bytes_of_pid(report, recording.outcome.pid) >= std::stod(hazard.header.at("min-bytes")));
  }
}

}  // namespace

TEST_CASE("an awkward program behaves as it does alone, and is recorded") {
  const std::vector<Hazard> hazards = read_hazards();
  REQUIRE(hazards.size() > 50);
  for (const Hazard& hazard : hazards) {
    DYNAMIC_SECTION(hazard.name) {
      for (const Arguments& arguments : cases_of(hazard)) check_hazard(hazard, arguments);
    }
  }
}

TEST_CASE("a plugin loaded in another's place is unwound by its own tables") {
  const Recording recording({hazard_program("replaced_plugin")}, {.env = {{"LIBSTAT_STACKS", "all"}}});
  std::map<std::string, double> bytes_by_module;
  const Json sites = recording.json({"sites", "--by", "allocated"});
  for (const Json& site : sites["sites"]) {
    if (at(site, "stack.0.function") != "plugin_run") continue;
    CHECK(at(site, "stack.1.function") == "use_plugin");
    CHECK(at(site, "stack.2.function") == "main");
    const std::filesystem::path module = at(site, "stack.0.module").get<std::string>();
    bytes_by_module[module.stem()] += number(site, "allocated_bytes");
  }
  CHECK(bytes_by_module["replaced_plugin"] == 1e6);
  CHECK(bytes_by_module["replaced_plugin_successor"] == 2e6);
}

TEST_CASE("a library's own function or variable is reached, though libc has one of that name") {
  const std::string library = program("own_library_calls.so");
  CHECK(run({program("own_library_calls")}, {.env = {{"LD_PRELOAD", library}}}).status == 0);
  const Recording recording({program("own_library_calls")},
                            {.env = {{"LD_PRELOAD", shim_path() + ":" + library}}});
  CHECK(recording.outcome.status == 0);
}

}  // namespace libstat::test
