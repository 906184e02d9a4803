// `statreport stuck`.
#include <fmt/core.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "reporter/model/sync.h"
#include "reporter/render/labels.h"
#include "reporter/render/remarks.h"
#include "reporter/render/schema.h"
#include "reporter/symbols/locks.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"
#include "reporter/views/view.h"

namespace libstat {
namespace {

constexpr size_t kStuckFramesShown = 4;
constexpr size_t kBlockersShown = 3;

struct StuckThread {
  const Process* process;
  const BlockedThread* thread;
  const Blocker* blocker;  // the one that matters most, or null

  [[nodiscard]] const Lock* lock() const {
    return thread->lock ? &process->stacks.locks[*thread->lock] : nullptr;
  }
  [[nodiscard]] bool is_idle() const { return lock() != nullptr && !lock()->contended; }
};

struct StuckRing {
  DeadlockCause cause;
  std::vector<StuckThread> threads;
};

struct Stuck {
  std::vector<StuckRing> deadlocks;
  std::vector<StuckThread> others;  // lock waits, then joins, then idle waits; the oldest of each first
};

StuckThread stuck_thread(const Process& process, size_t index, int32_t blocker_tid = 0) {
  const BlockedThread& thread = process.hang.blocked[index];
  StuckThread stuck{&process, &thread, nullptr};
  for (const Blocker& blocker : thread.blockers) {
    // Whoever happens to hold an idle thread's mutex is not what it waits for.
    if (blocker.tid == blocker_tid || (stuck.blocker == nullptr && !stuck.is_idle()))
      stuck.blocker = &blocker;
  }
  return stuck;
}

Stuck find_stuck(const Run& run) {
  Stuck stuck;
  for (const Process& process : run.processes) {
    std::set<size_t> deadlocked;
    for (const auto& [cause, indexes] : process.hang.deadlocks) {
      StuckRing ring{cause, {}};
      for (size_t i = 0; i < indexes.size(); i++)
        ring.threads.push_back(
            stuck_thread(process, indexes[i], process.hang.blocked[indexes[(i + 1) % indexes.size()]].tid));
      stuck.deadlocks.push_back(std::move(ring));
      deadlocked.insert(indexes.begin(), indexes.end());
    }
    for (size_t index = 0; index < process.hang.blocked.size(); index++) {
      if (!deadlocked.contains(index)) stuck.others.push_back(stuck_thread(process, index));
    }
  }
  const auto order = [](const StuckThread& each) {
    return std::tuple(each.is_idle(), each.lock() == nullptr, each.thread->since_seconds);
  };
  std::stable_sort(stuck.others.begin(), stuck.others.end(),
                   [&](const StuckThread& a, const StuckThread& b) { return order(a) < order(b); });
  return stuck;
}

std::string thread_label(int32_t tid, const std::string& name) {
  return name.empty() ? fmt::format("thread {}", tid) : fmt::format("{} ({})", name, tid);
}

std::string awaited_name(const StuckThread& stuck, Symbolizer& symbolizer) {
  const Lock* lock = stuck.lock();
  if (lock == nullptr)
    return "the end of " +
           (stuck.blocker != nullptr ? thread_label(stuck.blocker->tid, stuck.blocker->name) : "a thread");
  return lock->address ? lock_name({stuck.process, lock}, symbolizer)
                       : fmt::format("{} at {:#x}", sync_figures(lock->kind).name, stuck.thread->address);
}

std::string blocker_text(const StuckThread& stuck, const Blocker& blocker, Symbolizer& symbolizer) {
  std::string text = stuck.is_idle() ? "its mutex is held by " : "held by ";
  text += blocker.tid == stuck.thread->tid ? "this same thread" : thread_label(blocker.tid, blocker.name);
  if (blocker.has_exited)
    text += stuck.process->forked && blocker.name.empty() ? ", which is gone or was left behind by fork"
                                                          : ", which has exited";
  if (blocker.taken_at)
    text += ", taken in " + frame_label(symbolizer.culprit(stuck.process->stacks, blocker.taken_at));
  return text;
}

// `alike_count` more threads wait for the same thing at the same place.
std::string stuck_text(const StuckThread& stuck, size_t alike_count, const ViewRequest& request) {
  const BlockedThread& thread = *stuck.thread;
  std::string text;
  const auto add_line = [&](const char* indent, const std::string& line) {
    text += indent + printable(line) + '\n';
  };
  const std::string pid =
      request.run.processes.size() > 1 ? fmt::format("pid {}: ", id_text(stuck.process->pid)) : "";
  const std::string alike =
      alike_count == 0 ? " waits" : fmt::format(" and {} more wait", with_commas(alike_count));
  const std::string length = thread.seconds
                                 ? "for " + duration_text(thread.seconds)
                                 : fmt::format("since {} into the run", duration_text(thread.since_seconds));
  add_line("  ", fmt::format("{}{}{} for {}, {}{}", pid, thread_label(thread.tid, thread.name), alike,
                             awaited_name(stuck, request.symbolizer), length,
                             thread.has_deadline ? ", with a deadline" : ""));
  const Stack stack = request.symbolizer.stack(stuck.process->stacks, thread.stack, kStuckFramesShown);
  for (size_t i = 0; i < stack.size(); i++)
    add_line("      ", (i == 0 ? "in " : "from ") + frame_label(stack[i]));
  if (thread.is_stack_remembered) add_line("      ", "(the stack of an earlier wait at the same call)");
  if (stuck.lock() == nullptr) return text;
  if (stuck.blocker == nullptr) return stuck.is_idle() ? text : text + "    holder unknown\n";
  add_line("    ", blocker_text(stuck, *stuck.blocker, request.symbolizer));
  for (const Blocker& reader : first_rows(thread.blockers, kBlockersShown)) {
    if (&reader != stuck.blocker) add_line("    ", blocker_text(stuck, reader, request.symbolizer));
  }
  return text;
}

// A pool's threads all wait alike, and are shown as one.
std::string others_text(const std::vector<StuckThread>& threads, const char* title,
                        const ViewRequest& request) {
  std::vector<std::pair<StuckThread, size_t>> rows;
  std::map<std::tuple<uint32_t, uint64_t, StackId>, size_t> indexes;
  for (const StuckThread& stuck : threads) {
    const auto [found, is_new] =
        indexes.try_emplace({stuck.process->id, stuck.thread->address, stuck.thread->stack}, rows.size());
    if (is_new) rows.emplace_back(stuck, 0);
    if (!is_new) rows[found->second].second++;
  }
  if (rows.empty()) return "";
  std::string text = fmt::format("\n{}:\n", title);
  for (const auto& [stuck, alike_count] : first_rows(rows, request.limit))
    text += stuck_text(stuck, alike_count, request);
  return text + left_out_text(rows.size(), request.limit);
}

std::string deadlock_heading(const StuckRing& ring) {
  if (ring.cause == DeadlockCause::self) return "a thread waits for a lock that it holds";
  if (ring.cause == DeadlockCause::owner_exited) return "the holder of a lock is gone";
  return counted(ring.threads.size(), "thread") + " wait for each other";
}

std::string render_stuck(const ViewRequest& request) {
  const Stuck stuck = find_stuck(request.run);
  std::string text;
  for (const StuckRing& ring : stuck.deadlocks) {
    text += fmt::format("{}Deadlock: {}.\n", text.empty() ? "" : "\n", deadlock_heading(ring));
    for (const StuckThread& thread : ring.threads) text += stuck_text(thread, 0, request);
  }
  if (text.empty())
    text = stuck.others.empty() ? "No thread is seen waiting for a lock or for another thread.\n"
                                : "No deadlock.\n";
  const auto first_idle =
      std::find_if(stuck.others.begin(), stuck.others.end(), std::mem_fn(&StuckThread::is_idle));
  text += others_text({stuck.others.begin(), first_idle}, "Blocked", request);
  text += others_text({first_idle, stuck.others.end()}, "Idle, or waiting to be signalled", request);
  const End& end = request.run.last_main_image().end;
  if (end.kind != EndKind::running)
    text += fmt::format("\nThis is the last state of a program that has ended ({}).\n", end_text(end));
  return text + notes_footer(notes_with_symbols(request.run.notes, request.symbolizer), request.terminal);
}

Json stuck_json(const StuckThread& stuck, Symbolizer& symbolizer) {
  const BlockedThread& thread = *stuck.thread;
  const Stacks& stacks = stuck.process->stacks;
  Json holders = Json::array();
  for (const Blocker& blocker : thread.blockers) {
    if (stuck.blocker == nullptr) break;
    holders.push_back({{"tid", blocker.tid},
                       {"name", blocker.name},
                       {"exited", blocker.has_exited},
                       {"stack", stack_json(symbolizer.stack(stacks, blocker.taken_at))}});
  }
  return {
      {"tid", thread.tid},
      {"name", thread.name},
      {"process_id", stuck.process->id},
      {"pid", or_null(stuck.process->pid)},
      {"lock", awaited_name(stuck, symbolizer)},
      {"kind", stuck.lock() == nullptr ? std::string_view("join") : sync_figures(stuck.lock()->kind).name},
      {"idle", stuck.is_idle()},
      {"has_deadline", thread.has_deadline},
      {"held_by", stuck.blocker == nullptr ? Json() : Json(stuck.blocker->tid)},
      {"holders", holders},
      {"since_seconds", thread.since_seconds},
      {"seconds", or_null(thread.seconds)},
      {"stack", stack_json(symbolizer.stack(stacks, thread.stack))},
      {"stack_is_remembered", thread.is_stack_remembered}};
}

void write_stuck_json(const ViewRequest& request, JsonWriter& writer) {
  const Stuck stuck = find_stuck(request.run);
  writer.start_list("blocked");
  for (const StuckRing& ring : stuck.deadlocks) {
    for (const StuckThread& thread : ring.threads) writer.add_item(stuck_json(thread, request.symbolizer));
  }
  for (const StuckThread& thread : first_rows(stuck.others, request.limit))
    writer.add_item(stuck_json(thread, request.symbolizer));
  writer.start_list("deadlocks");
  for (const StuckRing& ring : stuck.deadlocks) {
    Json threads = Json::array();
    for (const StuckThread& thread : ring.threads) threads.push_back(stuck_json(thread, request.symbolizer));
    writer.add_item({{"cause", kDeadlockCauseNames[static_cast<size_t>(ring.cause)]}, {"threads", threads}});
  }
  writer.add_members({{"notes", notes_json(notes_with_symbols(request.run.notes, request.symbolizer))}});
}

Json stuck_schema() {
  const Json holder =
      schema_object({{"tid", schema_value("integer", "Its thread id")},
                     {"name", schema_value("string", "Empty for a thread of another process")},
                     {"exited", schema_value("boolean", "Whether it is gone")},
                     {"stack", schema_reference("stack")}});
  const Json thread = schema_object(
      {{"tid", schema_value("integer", "Its thread id")},
       {"name", schema_value("string", "Its name")},
       {"process_id", schema_value("integer", "The id of its process")},
       {"pid", schema_value("integer?", "The pid of its process")},
       {"lock", schema_value("string", "What it waits for")},
       {"kind", schema_value("string", "Such as mutex, condition or join")},
       {"idle",
        schema_value("boolean", "Whether it waits for work or a signal, and not for a lock or a thread")},
       {"has_deadline", schema_value("boolean", "Whether the wait ends by itself")},
       {"held_by", schema_value("integer?", "The tid of the holder, or of the thread being joined")},
       {"holders", schema_array(holder, "All that hold it, each with the call that took it")},
       {"since_seconds", schema_value("number", "When the wait began, from the start of the run")},
       {"seconds", schema_value("number?", "Its length; null if nothing saw when the process died")},
       {"stack", schema_reference("stack")},
       {"stack_is_remembered",
        schema_value("boolean", "Whether the stack is of an earlier wait at the same call")}});
  const Json deadlock =
      schema_object({{"cause", schema_value("string", "ring, self or owner_exited")},
                     {"threads", schema_array(thread, "In a ring, each waits for the next")}});
  return schema_object({{"blocked", schema_array(thread, "Deadlocked threads first, and idle ones last")},
                        {"deadlocks", schema_array(deadlock, "No thread is in two")},
                        {"notes", schema_reference("notes")}});
}

}  // namespace

View stuck_view() {
  return {.name = "stuck",
          .description = "What each blocked thread waits for and who holds that, and deadlocks",
          .examples = "  statreport stuck trace.bin\n  statreport stuck --json trace.bin",
          .text = render_stuck,
          .json = write_stuck_json,
          .schema = stuck_schema,
          .default_row_count = kDefaultRowCount};
}

}  // namespace libstat
