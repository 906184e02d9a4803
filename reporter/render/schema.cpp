#include "reporter/render/schema.h"

#include <nlohmann/json.hpp>

#include "reporter/render/json.h"

namespace libstat {
namespace {

// A type that ends in "?" may be null.
Json schema_value(std::string type, std::string_view description) {
  const bool nullable = type.ends_with('?');
  if (nullable) type.pop_back();
  return {{"type", nullable ? Json::array({type, "null"}) : Json(type)}, {"description", description}};
}

Json schema_array(const Json& items, std::string_view description) {
  Json schema = schema_value("array", description);
  schema["items"] = items;
  return schema;
}

void add_property(Json& object, const std::string& key, const Json& schema) {
  object["required"].push_back(key);
  object["properties"][key] = schema;
}

// Every property is always there. Others are allowed, since a later release may add some.
Json schema_object(const Json& properties, Json schema = {{"type", "object"}}) {
  for (const auto& [key, property] : properties.items()) add_property(schema, key, property);
  return schema;
}

Json schema_reference(const std::string& name) {
  return {{"$ref", "#/definitions/" + name}};
}

void add_figure_property(Json& object, std::string_view key, const FigureInfo& figure) {
  const size_t dot = key.find('.');
  const std::string name(key.substr(0, dot));
  if (dot != std::string_view::npos) {
    if (!object.contains("properties") || !object["properties"].contains(name))
      add_property(object, name, {{"type", "object"}});
    return add_figure_property(object["properties"][name], key.substr(dot + 1), figure);
  }
  Json schema = schema_value(
      figure.unit == Unit::bytes || figure.unit == Unit::count ? "integer?" : "number?", figure.meaning);
  if (figure.figure != Figure::breakdown_other_bytes) schema["minimum"] = 0;
  if (figure.unit == Unit::ratio) schema["maximum"] = 1;
  add_property(object, name, schema);
}

Json finding_schema(std::string_view description) {
  return schema_object({{"code", schema_value("string", "Names the kind of finding")},
                        {"message", schema_value("string", "What was found, and what to try")}},
                       schema_value("object?", description));
}

Json account_schema() {
  const Json note =
      schema_object({{"code", schema_value("string", "Names the kind of note, such as heap_not_observed")},
                     {"message", schema_value("string", "What was missed, and what to do about it")},
                     {"partial", schema_array({{"type", "string"}},
                                              "The keys, or key prefixes, of the figures left incomplete")}});
  Json schema = schema_object({{"notes", schema_array(note, "What could not be seen or was dropped")},
                               {"verdict", finding_schema("What holds the program back")},
                               {"advice", finding_schema("Why RSS is far above the heap")}});
  for (const FigureInfo& figure : kFigures) add_figure_property(schema, figure.key, figure);
  return schema;
}

Json thread_schema() {
  Json schema =
      schema_object({{"process_id", schema_value("integer", "The id of its process")},
                     {"pid", schema_value("integer?", "The pid of its process")},
                     {"tid", schema_value("integer?", "Null for the entry that sums folded threads")},
                     {"name", schema_value("string", "Its name when last seen")},
                     {"thread_count", schema_value("integer", "The threads that this entry stands for")},
                     {"start_seconds", schema_value("number?", "When it began")},
                     {"end_seconds", schema_value("number?", "When it ended")},
                     {"cpu_seconds", schema_value("number?", "Its CPU time")},
                     {"run_queue_seconds", schema_value("number?", "Time that it waited for a CPU")}});
  for (const FigureInfo& figure : kFigures) {
    if (is_thread_figure(figure)) add_figure_property(schema, figure.key, figure);
  }
  return schema;
}

Json process_schema() {
  Json schema = schema_object(
      {{"id", schema_value("integer", "Names this program image within the run")},
       {"parent_id", schema_value("integer?", "The image that started it")},
       {"replaces_id", schema_value("integer?", "The image of the same pid that called exec")},
       {"pid", schema_value("integer?", "Null for a shell that was not recorded")},
       {"command", schema_array({{"type", "string"}}, "The program and its arguments")},
       {"allocator", schema_value("string?", "glibc, mimalloc, jemalloc, tcmalloc or a library's file name")},
       {"libc_version", schema_value("string?", "The version of its glibc")},
       {"observed", schema_value("boolean", "Whether the shim ran in it")},
       {"start_seconds", schema_value("number", "When it began")},
       {"last_seen_seconds", schema_value("number", "When it was last known to be alive")},
       {"end", schema_object({{"kind", {{"enum", kEndKindNames}}},
                              {"status", schema_value("integer?", "What it exited with")},
                              {"signal", schema_value("integer?", "The signal that killed it")}})},
       {"threads", schema_array(schema_reference("thread"), "In start order")}});
  schema["allOf"] = Json::array({schema_reference("figures")});
  return schema;
}

Json highlights_schema() {
  const Json site =
      schema_object({{"site", schema_value("string", "The function and its place")},
                     {"share", schema_value("number", "Its share of the peak")},
                     {"share_error", schema_value("number", "Half the width of that share's 95% interval")},
                     {"live_at_peak_bytes", schema_value("number", "What it held")}});
  const Json lock =
      schema_object({{"name", schema_value("string", "Its symbol or its address")},
                     {"wait_seconds", schema_value("number", "Time that threads waited for it")},
                     {"site", schema_value("string?", "Where they waited")}},
                    schema_value("object?", "The lock that was waited for longest"));
  return schema_object(
      {{"peak_process_id", schema_value("integer?", "Set if the sites are those at this process's own peak")},
       {"peak_sites", schema_array(site, "The largest sites at the peak")},
       {"peak_sites_exact", schema_value("boolean", "Whether every allocation was sampled")},
       {"most_waited", lock}});
}

}  // namespace

std::string render_json_schema() {
  Json schema = schema_object(
      {{"schema", {{"const", kJsonSchema}}},
       {"host", schema_value("string", "The machine that recorded the trace")},
       {"start_unix_seconds", schema_value("number", "When the run began; other times count from here")},
       {"run", schema_reference("figures")},
       {"highlights", highlights_schema()},
       {"processes",
        schema_array(schema_reference("process"), "One entry per program image, in start order")}},
      {{"$schema", "http://json-schema.org/draft-07/schema#"},
       {"title", "statreport --json"},
       {"description",
        "One run. Numbers are bytes, seconds and counts; a figure that was not observed is null."},
       {"type", "object"}});
  schema["definitions"] = {
      {"figures", account_schema()}, {"process", process_schema()}, {"thread", thread_schema()}};
  return json_text(schema);
}

}  // namespace libstat
