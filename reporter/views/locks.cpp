// `statreport locks`.
#include "reporter/views/locks.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "reporter/model/sync.h"
#include "reporter/render/remarks.h"
#include "reporter/render/schema.h"
#include "reporter/symbols/blame.h"
#include "reporter/text/numbers.h"
#include "reporter/views/bars.h"

namespace libstat {
namespace {

constexpr size_t kBlamedSitesShown = 3;
constexpr size_t kBlamedFramesShown = 3;
constexpr size_t kWaitingThreadsShown = 4;
constexpr double kSmallestBlameShown = 0.01;

std::string waiting_threads_text(const BlamedCode& waiter) {
  std::vector<std::string> parts;
  for (const WaitingThread& thread : first_rows(waiter.threads, kWaitingThreadsShown)) {
    const std::string share =
        waiter.threads.size() == 1 ? "" : ' ' + percent_text(quotient(thread.seconds, waiter.seconds), 0);
    parts.push_back(fmt::format("{} ({}){}", thread.name, thread.tid, share));
  }
  if (waiter.threads.size() > parts.size())
    parts.push_back(fmt::format("{} more", waiter.threads.size() - parts.size()));
  return fmt::format("on {}", fmt::join(parts, ", "));
}

void add_blame_row(Table& table, const LockGroup& group, double seconds, const std::string& count,
                   const std::string& text) {
  const Observed share = quotient(seconds, group.wait_seconds);
  table.add_row({"", "", duration_text(seconds), count, "", "",
                 share ? fmt::format("  {:>4} {}", percent_text(share, 0), text) : "  " + text});
}

void add_blame_rows(Table& table, const LockGroup& group, const std::vector<BlamedCode>& codes,
                    bool are_waiters) {
  for (const BlamedCode& code : first_rows(codes, kBlamedSitesShown)) {
    if (code.seconds < kSmallestBlameShown * group.wait_seconds) break;
    add_blame_row(table, group, code.seconds, are_waiters ? with_commas(code.count) : "",
                  (are_waiters ? "waited in " : "held by ") +
                      frame_label(code.stack.empty() ? nullptr : code.stack[0]));
    for (size_t i = 1; i < std::min(code.stack.size(), kBlamedFramesShown); i++)
      table.add_detail("       from " + frame_label(code.stack[i]));
    if (!code.threads.empty()) table.add_detail("       " + waiting_threads_text(code));
  }
}

Table group_table(const ViewRequest& request, const std::vector<LockGroup>& groups, const char* title) {
  Table table({{"Pid", Content::number, 0, shown_if(request.run.processes.size() > 1)},
               {"", Content::bar, 0, Shown::on_page},
               {"Waited"},
               {"Waits"},
               {"Longest", Content::number, 1},
               {"Kind", Content::label, 2},
               {title, Content::name}},
              Titles::upper_case);
  for (const LockGroup& group : first_rows(groups, request.limit)) {
    const Lock& first = *group.locks.front();
    const std::string count = group.locks.size() > 1 ? with_commas(group.locks.size()) + ' ' : "";
    table.add_row({id_text(group.process->pid),
                   bar_cell(group.wait_seconds, groups.front().wait_seconds),
                   duration_text(group.wait_seconds),
                   with_commas(group.wait_count),
                   duration_text(group.max_wait_seconds),
                   std::string(sync_figures(first.kind).name),
                   {count + group.name, Style::cyan}});
    const Blame blame = find_blame(group, request.symbolizer, BlameBy::call_site);
    add_blame_rows(table, group, blame.holders, false);
    if (first.contended && blame.unknown_holder_seconds > kSmallestBlameShown * group.wait_seconds)
      add_blame_row(table, group, blame.unknown_holder_seconds, "", "holder unknown");
    add_blame_rows(table, group, blame.waiters, true);
    // A trace of format 1 has only this.
    if (blame.waiters.empty() && first.stack) {
      const Frame* waiter = request.symbolizer.culprit(group.process->stacks, first.stack);
      table.add_row({"", "", "", "", "", "", "  one waiter was " + frame_label(waiter)});
    }
  }
  return table;
}

std::string render_locks(const ViewRequest& request) {
  const auto listing = [&](const Table& table, size_t count) {
    return table.render(request.terminal) + left_out_text(count, request.limit);
  };
  const auto [contended, idle] = rank_locks(request.run);
  std::string text =
      request.run.figures[Figure::lock_count] ? "No lock was contended.\n" : "No lock was observed.\n";
  if (!contended.empty()) text = listing(lock_table(request, contended, "Lock"), contended.size());
  if (const std::vector<LockGroup> places = rank_places(contended, request.symbolizer); !places.empty())
    text += "\nThe same waits, where several locks come from one place:\n" +
            listing(group_table(request, places, "Place"), places.size());
  if (!idle.empty())
    text += "\nIdle waits, and futexes that are not named as locks:\n" +
            listing(lock_table(request, idle, "Object"), idle.size());
  return text + notes_footer(notes_with_symbols(request.run.notes, request.symbolizer), request.terminal);
}

Json waiter_json(const BlamedCode& waiter) {
  Json threads = Json::array();
  for (const WaitingThread& thread : waiter.threads)
    threads.push_back({{"tid", thread.tid},
                       {"name", thread.name},
                       {"wait_seconds", thread.seconds},
                       {"count", thread.count}});
  return {{"stack", stack_json(waiter.stack)},
          {"wait_seconds", waiter.seconds},
          {"count", waiter.count},
          {"threads", threads}};
}

Json group_json(const LockGroup& group, Symbolizer& symbolizer) {
  const Lock& first = *group.locks.front();
  const Blame blame = find_blame(group, symbolizer, BlameBy::stack);
  Json waiters = Json::array();
  for (const BlamedCode& waiter : blame.waiters) waiters.push_back(waiter_json(waiter));
  Json holders = Json::array();
  for (const BlamedCode& holder : blame.holders)
    holders.push_back({{"stack", stack_json(holder.stack)}, {"caused_wait_seconds", holder.seconds}});
  return {{"name", group.name},
          {"kind", sync_figures(first.kind).name},
          {"process_id", group.process->id},
          {"pid", or_null(group.process->pid)},
          {"wait_count", group.wait_count},
          {"wait_seconds", group.wait_seconds},
          {"max_wait_seconds", group.max_wait_seconds},
          {"made_at", stack_json(symbolizer.stack(group.process->stacks, first.made_at))},
          {"waiters", waiters},
          {"holders", holders},
          {"unknown_holder_seconds", first.contended ? Json(blame.unknown_holder_seconds) : Json()}};
}

void write_locks_json(const ViewRequest& request, JsonWriter& writer) {
  const auto add_list = [&](const char* key, const std::vector<RankedLock>& locks) {
    writer.start_list(key);
    for (const RankedLock& ranked : first_rows(locks, request.limit)) {
      Json lock = group_json(group_of(ranked, request.symbolizer), request.symbolizer);
      lock["address"] = or_null(ranked.lock->address);
      lock["stack"] = stack_json(request.symbolizer.stack(ranked.process->stacks, ranked.lock->stack));
      writer.add_item(lock);
    }
  };
  const auto [contended, idle] = rank_locks(request.run);
  add_list("locks", contended);
  writer.start_list("places");
  const std::vector<LockGroup> places = rank_places(contended, request.symbolizer);
  for (const LockGroup& group : first_rows(places, request.limit)) {
    Json place = group_json(group, request.symbolizer);
    place["lock_count"] = group.locks.size();
    writer.add_item(place);
  }
  add_list("idle_waits", idle);
  writer.add_members({{"notes", notes_json(notes_with_symbols(request.run.notes, request.symbolizer))}});
}

Json group_schema() {
  const Json thread = schema_object({{"tid", schema_value("integer", "Its thread id")},
                                     {"name", schema_value("string", "Empty once its record has passed on")},
                                     {"wait_seconds", schema_value("number", "Its part of the wait")},
                                     {"count", schema_value("integer", "Its waits")}});
  const Json waiter = schema_object({{"stack", schema_reference("stack")},
                                     {"wait_seconds", schema_value("number", "Time that this stack waited")},
                                     {"count", schema_value("integer", "Its waits")},
                                     {"threads", schema_array(thread, "Longest wait first")}});
  const Json holder =
      schema_object({{"stack", schema_reference("stack")},
                     {"caused_wait_seconds",
                      schema_value("number", "Time that all waiters spent while this stack held it")}});
  return schema_object(
      {{"name", schema_value("string", "Its symbol, or else its kind and address; or the place")},
       {"kind", schema_value("string", "Such as mutex, rwlock or condition")},
       {"process_id", schema_value("integer", "The id of its process")},
       {"pid", schema_value("integer?", "The pid of its process")},
       {"wait_count", schema_value("integer", "Waits for it")},
       {"wait_seconds", schema_value("number", "Their total length")},
       {"max_wait_seconds", schema_value("number", "The longest of them")},
       {"made_at", schema_reference("stack")},
       {"waiters", schema_array(waiter, "Longest wait first")},
       {"holders", schema_array(holder, "Longest wait first")},
       {"unknown_holder_seconds",
        schema_value("number?", "The wait that no holder explains; null if it is idle")}});
}

Json locks_schema() {
  const Json lock =
      schema_object({{"address", schema_value("integer?", "Null for a sum of locks past the limit")},
                     {"stack", schema_reference("stack")}},
                    group_schema());
  const Json place =
      schema_object({{"lock_count", schema_value("integer", "Its entries in `locks`")}}, group_schema());
  return schema_object(
      {{"locks", schema_array(lock, "Contended locks, longest wait first")},
       {"places", schema_array(place, "Sums of the locks that come from one place")},
       {"idle_waits", schema_array(lock, "Waits for work, and futexes that are not named as locks")},
       {"notes", schema_reference("notes")}});
}

}  // namespace

Table lock_table(const ViewRequest& request, const std::vector<RankedLock>& locks, const char* title) {
  std::vector<LockGroup> groups;
  for (const RankedLock& ranked : first_rows(locks, request.limit))
    groups.push_back(group_of(ranked, request.symbolizer));
  return group_table(request, groups, title);
}

View locks_view() {
  return {.name = "locks",
          .description = "The contended locks, with the code that held them and waited for them",
          .examples = "  statreport locks trace.bin\n  statreport locks --limit 3 trace.bin",
          .text = render_locks,
          .json = write_locks_json,
          .schema = locks_schema,
          .default_row_count = kDefaultRowCount};
}

}  // namespace libstat
