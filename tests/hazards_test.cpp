#include "tests/support/hazards.h"

namespace libstat::test {
namespace {

std::string hazard_program(const std::string& name) {
  return build_path("tests/hazards/" + name);
}

}  // namespace

TEST_CASE("an awkward program behaves as it does alone, and is recorded") {
  const std::vector<Hazard> hazards = read_hazards();
  REQUIRE(hazards.size() > 50);
  for (const Hazard& hazard : hazards) {
    DYNAMIC_SECTION(hazard.name) {
      check_hazard(hazard, hazard_program(hazard.name));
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
