// `statreport threads`.
#include "reporter/views/threads.h"

#include <nlohmann/json.hpp>

#include "reporter/model/sync.h"
#include "reporter/render/remarks.h"
#include "reporter/render/run_json.h"
#include "reporter/render/schema.h"
#include "reporter/text/numbers.h"
#include "reporter/views/bars.h"
#include "reporter/views/view.h"

namespace libstat {
namespace {

std::string render_threads(const ViewRequest& request) {
  const Table table = thread_table(request.run, thread_rows(request.run));
  return (table.empty() ? "No thread was recorded.\n" : table.render(request.terminal)) +
         notes_footer(request.run.notes, request.terminal);
}

void write_threads_json(const ViewRequest& request, JsonWriter& writer) {
  add_threads(writer, request.run);
}

Json threads_schema() {
  return schema_object({{"threads", schema_array(schema_reference("thread"), "Process by process")}});
}

}  // namespace

std::vector<ThreadRow> thread_rows(const Run& run) {
  std::vector<ThreadRow> rows;
  for (const Process& process : run.processes) {
    for (const Thread& thread : process.threads) rows.push_back({&process, &thread});
  }
  return rows;
}

Table thread_table(const Run& run, const std::vector<ThreadRow>& threads) {
  using enum Figure;
  Table table({{"Pid", Content::number, 0, shown_if(run.processes.size() > 1)},
               {"Tid"},
               {"Name", Content::text},
               {"Lifetime", Content::bar, 0, Shown::on_page},
               {"Start", Content::number, 7, Shown::in_terminal},
               {"Elapsed", Content::number, 2, Shown::in_terminal},
               {"CPU"},
               {"Run queue"},
               {"Lock wait"},
               {"Other waits", Content::number, 6, Shown::in_terminal},
               {"Allocated", Content::number, 1},
               {"Freed", Content::number, 3},
               {"Spins", Content::number, 4, Shown::in_terminal},
               {"Yields", Content::number, 5, Shown::in_terminal}},
              Titles::upper_case);
  for (const auto& [process, thread] : threads) {
    const Figures& figures = thread->figures;
    Observed other_waits;
    for (const SyncFigures& kind : kSyncFigures) {
      if (!kind.is_lock) add_to(other_waits, figures[kind.wait_seconds]);
    }
    const std::optional<double> start = thread->start_seconds;
    const double end = thread->end_seconds.value_or(process->last_seen_seconds);
    table.add_row({id_text(process->pid), id_text(thread->tid),
                   thread->tid ? thread->name : "(" + counted(thread->thread_count, "earlier thread") + ")",
                   start ? lifetime_cell(run, *start, end) : "", seconds_text(start),
                   seconds_text(start ? excess(end, start) : std::nullopt),
                   seconds_text(figures[total_cpu_seconds]), seconds_text(figures[run_queue_seconds]),
                   seconds_text(figures[lock_wait_seconds]), seconds_text(other_waits),
                   bytes_text(figures[allocated_bytes]), bytes_text(figures[freed_bytes]),
                   with_commas(figures[spin_count]), with_commas(figures[yield_count])});
  }
  return table;
}

View threads_view() {
  return {.name = "threads",
          .description = "Each thread's CPU time, waits and allocations",
          .examples = "  statreport threads trace.bin\n  statreport threads --pid 4121 trace.bin",
          .text = render_threads,
          .json = write_threads_json,
          .schema = threads_schema};
}

}  // namespace libstat
