// `statreport processes`.
#include "reporter/views/processes.h"

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "reporter/render/labels.h"
#include "reporter/render/remarks.h"
#include "reporter/render/run_json.h"
#include "reporter/render/schema.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"
#include "reporter/views/bars.h"
#include "reporter/views/view.h"

namespace libstat {
namespace {

constexpr size_t kDeepestTreeIndent = 16;

struct TreeRow {
  const Process* process;
  size_t depth;
};

std::vector<TreeRow> process_tree(const Run& run) {
  // Only a process that started earlier can be above another, so a damaged trace cannot make a cycle.
  std::unordered_map<uint32_t, std::vector<const Process*>> below;
  std::vector<const Process*> roots;
  for (const Process& process : run.processes) {
    const auto above = process.replaces_id ? process.replaces_id : process.parent_id;
    (above && below.contains(*above) ? below[*above] : roots).push_back(&process);
    below.try_emplace(process.id);
  }
  std::vector<TreeRow> rows;
  std::vector<TreeRow> pending;
  const auto schedule = [&](const std::vector<const Process*>& processes, size_t depth) {
    for (const Process* next : std::vector(processes.rbegin(), processes.rend())) {
      pending.push_back({next, next->replaces_id && depth > 0 ? depth - 1 : depth});
    }
  };
  for (schedule(roots, 0); !pending.empty();) {
    const TreeRow row = rows.emplace_back(pending.back());
    pending.pop_back();
    schedule(std::exchange(below[row.process->id], {}), row.depth + 1);
  }
  return rows;
}

Cell end_cell(const Process& process) {
  const End& end = process.end;
  if (process.failed_count > 0) return {with_commas(process.failed_count) + " failed", Style::red};
  if (end.kind == EndKind::replaced) return {"exec", Style::dim};
  const bool failed = end.kind == EndKind::signalled || end.status.value_or(0) != 0;
  return {end_text(end), failed ? Style::red : end.kind == EndKind::running ? Style::green : Style::plain};
}

std::string render_processes(const ViewRequest& request) {
  return process_table(request.run, request.terminal).render(request.terminal) +
         notes_footer(request.run.notes, request.terminal);
}

void write_processes_json(const ViewRequest& request, JsonWriter& writer) {
  add_processes(writer, request.run);
}

Json processes_schema() {
  return schema_object({{"processes", schema_array(schema_reference("process"), "In start order")}});
}

}  // namespace

Table process_table(const Run& run, const Terminal& terminal) {
  using enum Figure;
  Table table({{"Id"},
               {"Pid"},
               {"Lifetime", Content::bar, 0, Shown::on_page},
               {"Peak heap"},
               {"Peak RSS"},
               {"Allocated", Content::number, 2},
               {"CPU", Content::number, 1},
               {"Elapsed", Content::number, 3, Shown::in_terminal},
               {"End", Content::label},
               {"Command", Content::text}},
              Titles::upper_case);
  for (const auto& [process, depth] : process_tree(run)) {
    const Figures& figures = process->figures;
    std::string command(2 * std::min(depth, kDeepestTreeIndent), ' ');
    if (process->replaces_id) command += "→ ";
    if (process->is_folded) command += "(folded) ";
    if (!process->observed) command += "(not recorded) ";
    if (process->forked) command += "(fork) ";
    // On a screen, a directory would push the program's name off the line.
    command += terminal.width ? short_command_text(process->command) : command_text(process->command);
    table.add_row({std::to_string(process->id), id_text(process->pid),
                   lifetime_cell(run, process->start_seconds, process->last_seen_seconds),
                   bytes_text(figures[max_live_bytes]), bytes_text(figures[max_rss_bytes]),
                   bytes_text(figures[allocated_bytes]), seconds_text(figures[total_cpu_seconds]),
                   seconds_text(figures[total_wall_seconds]), end_cell(*process), command});
  }
  return table;
}

View processes_view() {
  return {.name = "processes",
          .description = "The process tree, with each one's memory, time and ending",
          .examples = "  statreport processes trace.bin\n  statreport processes --json trace.bin",
          .text = render_processes,
          .json = write_processes_json,
          .schema = processes_schema};
}

}  // namespace libstat
