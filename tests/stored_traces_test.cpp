// Traces of released formats, which every later statreport must go on reading. See traces/README.md.
#include "tests/support/test.h"

namespace libstat::test {

TEST_CASE("a stored trace gives the figures that were stored with it") {
  const std::string name = GENERATE("v1-sites", "v1-locks", "v1-tree", "v1-run", "v1-signals");
  const std::string stem = source_path("tests/traces/" + name);
  const Json actual = statreport_json({"--json", stem + ".bin"}).flatten();
  const Json expected = Json::parse(read_file(stem + ".json")).flatten();
  for (const auto& [key, value] : expected.items()) {
    CAPTURE(name, key);
    REQUIRE(actual.contains(key));
    if (value.is_number_float()) {
      CHECK(actual[key].get<double>() == Approx(value.get<double>()).epsilon(1e-6));
    } else {
      CHECK(actual[key] == value);
    }
  }
}

TEST_CASE("a stored trace keeps its sites and locks") {
  const Json sites = statreport_json({"sites", "--json", source_path("tests/traces/v1-sites.bin")});
  CHECK(number(sites, "sites.0.live_at_peak_bytes") == 1'000'000);
  CHECK(number(sites, "sum.live_at_peak_bytes") == 1'330'000);
  const Json locks = statreport_json({"locks", "--json", source_path("tests/traces/v1-locks.bin")});
  CHECK(at(locks, "locks.0.kind") == "mutex");
  CHECK(at(locks, "idle_waits.0.kind") == "condition");
}

}  // namespace libstat::test
