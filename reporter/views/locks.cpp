// `statreport locks`.
#include "reporter/views/locks.h"

#include <nlohmann/json.hpp>

#include "reporter/model/sync.h"
#include "reporter/render/remarks.h"
#include "reporter/render/schema.h"
#include "reporter/text/numbers.h"
#include "reporter/views/bars.h"

namespace libstat {
namespace {

constexpr size_t kWaiterFramesShown = 3;

std::string render_locks(const ViewRequest& request) {
  const auto listing = [&](const std::vector<RankedLock>& locks, const char* title) {
    return lock_table(request, locks, title).render(request.terminal) +
           left_out_text(locks.size(), request.limit);
  };
  const auto [contended, idle] = rank_locks(request.run);
  std::string text =
      request.run.figures[Figure::lock_count] ? "No lock was contended.\n" : "No lock was observed.\n";
  if (!contended.empty()) text = listing(contended, "Lock");
  if (!idle.empty())
    text += "\nIdle waits, and futexes that are not named as locks:\n" + listing(idle, "Object");
  return text + notes_footer(notes_with_symbols(request.run.notes, request.symbolizer), request.terminal);
}

Json lock_json(const RankedLock& ranked, Symbolizer& symbolizer) {
  const Lock& lock = *ranked.lock;
  return {{"name", lock_name(ranked, symbolizer)},
          {"kind", sync_figures(lock.kind).name},
          {"address", or_null(lock.address)},
          {"process_id", ranked.process->id},
          {"pid", or_null(ranked.process->pid)},
          {"wait_count", lock.wait_count},
          {"wait_seconds", lock.wait_seconds},
          {"max_wait_seconds", lock.max_wait_seconds},
          {"stack", stack_json(symbolizer.stack(ranked.process->stacks, lock.stack))}};
}

void write_locks_json(const ViewRequest& request, JsonWriter& writer) {
  const auto add_list = [&](const char* key, const std::vector<RankedLock>& locks) {
    writer.start_list(key);
    for (const RankedLock& lock : first_rows(locks, request.limit))
      writer.add_item(lock_json(lock, request.symbolizer));
  };
  const auto [contended, idle] = rank_locks(request.run);
  add_list("locks", contended);
  add_list("idle_waits", idle);
  writer.add_members({{"notes", notes_json(notes_with_symbols(request.run.notes, request.symbolizer))}});
}

Json locks_schema() {
  const Json lock =
      schema_object({{"name", schema_value("string", "Its symbol, or else its kind and address")},
                     {"kind", schema_value("string", "Such as mutex, rwlock or condition")},
                     {"address", schema_value("integer?", "Null for the sum of the locks past the limit")},
                     {"process_id", schema_value("integer", "The id of its process")},
                     {"pid", schema_value("integer?", "The pid of its process")},
                     {"wait_count", schema_value("integer", "Waits for it")},
                     {"wait_seconds", schema_value("number", "Their total length")},
                     {"max_wait_seconds", schema_value("number", "The longest of them")},
                     {"stack", schema_reference("stack")}});
  return schema_object(
      {{"locks", schema_array(lock, "Contended locks, longest wait first")},
       {"idle_waits", schema_array(lock, "Waits for work, and futexes that are not named as locks")},
       {"notes", schema_reference("notes")}});
}

}  // namespace

Table lock_table(const ViewRequest& request, const std::vector<RankedLock>& locks, const char* title) {
  Table table({{"Pid", Content::number, 0, shown_if(request.run.processes.size() > 1)},
               {"", Content::bar, 0, Shown::on_page},
               {"Waited"},
               {"Waits"},
               {"Longest", Content::number, 1},
               {"Kind", Content::label, 2},
               {title, Content::name},
               {"Waiter", Content::name}},
              Titles::upper_case);
  for (const RankedLock& ranked : first_rows(locks, request.limit)) {
    const Lock& lock = *ranked.lock;
    const Stack stack = request.symbolizer.stack(ranked.process->stacks, lock.stack, kWaiterFramesShown);
    table.add_row({id_text(ranked.process->pid),
                   bar_cell(lock.wait_seconds, locks.front().lock->wait_seconds),
                   duration_text(lock.wait_seconds),
                   with_commas(lock.wait_count),
                   duration_text(lock.max_wait_seconds),
                   std::string(sync_figures(lock.kind).name),
                   {lock_name(ranked, request.symbolizer), Style::cyan},
                   frame_label(stack.empty() ? nullptr : stack[0])});
    for (size_t i = 1; i < stack.size(); i++) table.add_detail("from " + frame_label(stack[i]));
  }
  return table;
}

View locks_view() {
  return {.name = "locks",
          .description = "The contended locks, longest wait first, and then idle waits",
          .examples = "  statreport locks trace.bin\n  statreport locks --limit 3 trace.bin",
          .text = render_locks,
          .json = write_locks_json,
          .schema = locks_schema,
          .default_row_count = kDefaultRowCount};
}

}  // namespace libstat
