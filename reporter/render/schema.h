// The parts that every JSON Schema is built from.
#pragma once

#include "reporter/render/json.h"

namespace libstat {

// A type that ends in "?" may be null.
Json schema_value(std::string type, std::string_view description);
Json schema_array(const Json& items, std::string_view description);

// Every property is required. Others are allowed, since a later release may add some.
Json schema_object(const Json& properties);
// The same, added to an object's schema.
Json schema_object(const Json& properties, Json schema);

// To "figures", "process", "thread", "notes", "stack", or the name of a command.
Json schema_reference(const std::string& name);

// Adds the figure at its dotted key, less the `prefix`.
void add_figure_property(Json& object, const FigureInfo& figure, std::string_view prefix = {});

Json finding_schema(std::string_view description);

// "figures", "notes" and "stack".
Json shared_schemas();

}  // namespace libstat
