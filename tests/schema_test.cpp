// The JSON Schema of `statreport --json`, and of the views.
#include "tests/support/test.h"

namespace libstat::test {
namespace {

// The shipped schema lets later releases add keys; this one must describe all of its own.
void forbid_other_keys(Json& schema) {
  if (!schema.is_object()) return;
  for (Json& member : schema) forbid_other_keys(member);
  if (schema.contains("required")) schema["additionalProperties"] = false;
}

}  // namespace

TEST_CASE("the shipped schema is current") {
  INFO("run: build/statreport schema > docs/statreport.schema.json");
  const bool is_current = statreport({"schema"}).out == read_file(source_path("docs/statreport.schema.json"));
  CHECK(is_current);
}

TEST_CASE("the JSON of every kind of run validates against the schema, which describes every key") {
  const Scratch scratch;
  Json schema = statreport_json({"schema"});
  Json& process = schema["definitions"]["process"];
  process["properties"].update(schema["definitions"]["figures"]["properties"]);
  process.erase("allOf");
  forbid_other_keys(schema);
  write_file(scratch / "strict.json", schema.dump());

  const Background running({program("launched"), "count-signals"}, preloaded(scratch / "running.bin"));
  running.wait_for_output("ready");
  const Recording threaded({program("launched"), "threads", "\"\x1b\xff"});
  Arguments traces{threaded.trace, scratch / "running.bin"};
  for (const Arguments& command : {Arguments{program("launched_static")},
                                   {program("courses"), "locking"},
                                   {program("courses"), "retaining"},
                                   {"sh", "-c", "env -i /bin/true; (exit 1); kill -9 $$"}}) {
    statreport(Arguments{"run", "-o", traces.emplace_back(scratch / std::to_string(traces.size()))} +
               command);
  }
  Arguments instances;
  for (const std::string& trace : traces) {
    instances = instances + Arguments{"-i", scratch / fmt::format("{}.json", instances.size())};
    write_file(instances.back(), output_of({statreport_path(), "--json", trace}));
  }
  const auto validate = [&](const std::string& path) {
    return run(Arguments{"/usr/bin/python3", "-m", "jsonschema"} + instances + Arguments{path});
  };
  const Outcome strict = validate(scratch / "strict.json");
  INFO(strict.err.substr(0, 2000));
  CHECK(strict.status == 0);
  CHECK(validate(source_path("docs/statreport.schema.json")).status == 0);

  Json wrong = threaded.json();
  wrong["processes"][0]["heap"]["allocated_bytes"] = "many";
  write_file(instances.back(), wrong.dump());
  CHECK(validate(source_path("docs/statreport.schema.json")).status == 1);
}

TEST_CASE("the JSON of every view validates against its definition, which describes every key") {
  const Scratch scratch;
  Json definitions = statreport_json({"schema"})["definitions"];
  definitions["process"]["properties"].update(definitions["figures"]["properties"]);
  definitions["process"].erase("allOf");
  forbid_other_keys(definitions);
  const Recording mapping({program("courses"), "map_arena"});
  const Arguments traces{mapping.trace, source_path("tests/traces/v1-locks.bin"),
                         source_path("tests/traces/v1-tree.bin")};

  // One instance holds every output, since the validator is slow to start.
  Json schema{{"definitions", definitions}};
  Json outputs;
  for (const auto& [name, definition] : definitions.items()) {
    if (!definition.contains("title")) continue;
    schema["properties"][name]["items"]["$ref"] = "#/definitions/" + name;
    for (const std::string& trace : traces) outputs[name].push_back(statreport_json({name, "--json", trace}));
  }
  REQUIRE_FALSE(at(outputs, "memory.0.mappings").empty());
  REQUIRE_FALSE(at(outputs, "locks.1.locks").empty());
  write_file(scratch / "schema.json", schema.dump());
  write_file(scratch / "outputs.json", outputs.dump());
  const Outcome outcome =
      run({"/usr/bin/python3", "-m", "jsonschema", "-i", scratch / "outputs.json", scratch / "schema.json"});
  INFO(outcome.err.substr(0, 2000));
  CHECK(outcome.status == 0);
}

}  // namespace libstat::test
