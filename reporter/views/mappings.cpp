#include "reporter/views/mappings.h"

#include <nlohmann/json.hpp>

#include "reporter/model/notes.h"
#include "reporter/render/remarks.h"
#include "reporter/render/schema.h"
#include "reporter/symbols/mappings.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"
#include "reporter/text/table.h"

namespace libstat {
namespace {

constexpr size_t kMapperFramesShown = 4;

}  // namespace

std::string render_mappings(const ViewRequest& request) {
  const std::vector<RankedMapping> mappings =
      rank_mappings(request.run, request.symbolizer, kMapperFramesShown);
  Table table({{"Resident"}, {"Mapped"}, {"Calls", Content::number, 1}, {"Mapped by", Content::name}},
              Titles::upper_case);
  for (const RankedMapping& mapping : first_rows(mappings, request.limit)) {
    const Stack stack = request.symbolizer.stack(mapping.process->stacks, mapping.stack, kMapperFramesShown);
    table.add_row({bytes_text(mapping.resident_bytes),
                   bytes_text(mapping.mapped_bytes),
                   with_commas(mapping.call_count),
                   {frame_label(stack.empty() ? nullptr : stack[0]), Style::cyan}});
    for (size_t i = 1; i < stack.size(); i++) table.add_detail("from " + frame_label(stack[i]));
    if (request.run.processes.size() > 1) table.add_detail("in " + process_name(*mapping.process));
  }
  return table.empty()
             ? ""
             : "\n" + table.render(request.terminal) + left_out_text(mappings.size(), request.limit);
}

void write_mappings_json(const ViewRequest& request, JsonWriter& writer) {
  const std::vector<RankedMapping> mappings = rank_mappings(request.run, request.symbolizer);
  writer.start_list("mappings");
  for (const RankedMapping& mapping : first_rows(mappings, request.limit)) {
    writer.add_item(
        {{"process_id", mapping.process->id},
         {"pid", or_null(mapping.process->pid)},
         {"resident_bytes", or_null(mapping.resident_bytes)},
         {"mapped_bytes", mapping.mapped_bytes},
         {"total_bytes", mapping.total_bytes},
         {"call_count", mapping.call_count},
         {"stack", stack_json(request.symbolizer.stack(mapping.process->stacks, mapping.stack))}});
  }
}

Json mappings_schema() {
  return schema_array(
      schema_object(
          {{"process_id", schema_value("integer", "The id of its process")},
           {"pid", schema_value("integer?", "The pid of its process")},
           {"resident_bytes",
            schema_value("integer?",
                         "Resident at the sample with the highest RSS; null if too sparse to measure")},
           {"mapped_bytes", schema_value("integer", "Mapped at that sample")},
           {"total_bytes", schema_value("integer", "Mapped over the whole run")},
           {"call_count", schema_value("integer", "Calls that mapped memory")},
           {"stack", schema_reference("stack")}}),
      "The code that mapped memory, most resident first");
}

}  // namespace libstat
