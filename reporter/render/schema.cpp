#include "reporter/render/schema.h"

#include <nlohmann/json.hpp>

namespace libstat {
namespace {

void add_property(Json& object, const std::string& key, const Json& schema) {
  object["required"].push_back(key);
  object["properties"][key] = schema;
}

void add_figure_at(Json& object, std::string_view key, const FigureInfo& figure) {
  const size_t dot = key.find('.');
  const std::string name(key.substr(0, dot));
  if (dot != std::string_view::npos) {
    if (!object.contains("properties") || !object["properties"].contains(name))
      add_property(object, name, {{"type", "object"}});
    return add_figure_at(object["properties"][name], key.substr(dot + 1), figure);
  }
  Json schema = schema_value(
      figure.unit == Unit::bytes || figure.unit == Unit::count ? "integer?" : "number?", figure.meaning);
  if (figure.figure != Figure::breakdown_other_bytes) schema["minimum"] = 0;
  if (figure.unit == Unit::ratio) schema["maximum"] = 1;
  add_property(object, name, schema);
}

}  // namespace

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

Json schema_object(const Json& properties, Json schema) {
  for (const auto& [key, property] : properties.items()) add_property(schema, key, property);
  return schema;
}

Json schema_reference(const std::string& name) {
  return {{"$ref", "#/definitions/" + name}};
}

Json schema_object(const Json& properties) {
  return schema_object(properties, {{"type", "object"}});
}

void add_figure_property(Json& object, const FigureInfo& figure, std::string_view prefix) {
  add_figure_at(object, figure.key.substr(prefix.size()), figure);
}

Json finding_schema(std::string_view description) {
  return schema_object({{"code", schema_value("string", "Names the kind of finding")},
                        {"message", schema_value("string", "What was found, and what to try")}},
                       schema_value("object?", description));
}

Json shared_schemas() {
  const Json note =
      schema_object({{"code", schema_value("string", "Names the kind of note, such as heap_not_observed")},
                     {"message", schema_value("string", "What was missed, and what to do about it")},
                     {"partial", schema_array({{"type", "string"}},
                                              "The keys, or key prefixes, of the figures left incomplete")}});
  Json figures = schema_object({{"notes", schema_reference("notes")},
                                {"verdict", finding_schema("What holds the program back")},
                                {"advice", finding_schema("Why RSS is far above the heap")}});
  for (const FigureInfo& figure : kFigures) add_figure_property(figures, figure);
  const Json frame =
      schema_object({{"function", schema_value("string", "Its name, or else module+offset")},
                     {"file", schema_value("string?", "The source file")},
                     {"line", schema_value("integer?", "The line in that file")},
                     {"module", schema_value("string?", "The executable or library")},
                     {"inlined", schema_value("boolean", "Whether it was inlined into the next frame")}});
  return {{"figures", figures},
          {"notes", schema_array(note, "What could not be seen or was dropped")},
          {"stack", schema_array(frame, "Innermost frame first")}};
}

}  // namespace libstat
