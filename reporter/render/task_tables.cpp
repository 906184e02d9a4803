// `statreport processes`, `threads` and `locks`, as text.
#include <span>

#include "reporter/model/arithmetic.h"
#include "reporter/model/sync.h"
#include "reporter/render/labels.h"
#include "reporter/render/remarks.h"
#include "reporter/render/tables.h"
#include "reporter/symbols/locks.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"
#include "reporter/text/table.h"

namespace libstat {
namespace {

using enum Figure;

constexpr size_t kDeepestTreeIndent = 16;
constexpr size_t kWaiterFramesShown = 3;

Cell end_cell(const End& end) {
  if (end.kind == EndKind::replaced) return {"exec", Style::dim};
  const bool failed = end.kind == EndKind::signalled || end.status.value_or(0) != 0;
  return {end_text(end), failed ? Style::red : end.kind == EndKind::running ? Style::green : Style::plain};
}

std::string lock_table(std::span<const RankedLock> locks, const char* title, bool show_pids, size_t limit,
                       Symbolizer& symbolizer, const Terminal& terminal) {
  std::vector<Column> columns{{"WAITED"},
                              {"WAITS"},
                              {"LONGEST", Content::number, 1},
                              {"KIND", Content::label, 2},
                              {title, Content::name},
                              {"WAITER", Content::name}};
  if (show_pids) columns.insert(columns.begin(), Column{"PID"});
  Table table(columns);
  for (const RankedLock& ranked : locks.first(std::min(limit, locks.size()))) {
    const Lock& lock = *ranked.lock;
    const Stack stack = symbolizer.stack(ranked.process->stacks, lock.stack, kWaiterFramesShown);
    std::vector<Cell> row{duration_text(lock.wait_seconds),
                          with_commas(lock.wait_count),
                          duration_text(lock.max_wait_seconds),
                          std::string(sync_figures(lock.kind).name),
                          {lock_name(ranked, symbolizer), Style::cyan},
                          frame_label(stack.empty() ? nullptr : stack[0])};
    if (show_pids) row.insert(row.begin(), id_text(ranked.process->pid));
    table.add_row(row);
    for (size_t i = 1; i < stack.size(); i++) {
      row.assign(columns.size(), "");
      row.back() = {"  from " + frame_label(stack[i]), Style::dim};
      table.add_row(row);
    }
  }
  return table.render(terminal) + left_out_text(locks.size(), limit);
}

}  // namespace

std::string render_processes(const Run& run, const Terminal& terminal) {
  Table table({{"ID"},
               {"PID"},
               {"PEAK HEAP"},
               {"PEAK RSS"},
               {"ALLOCATED", Content::number, 2},
               {"CPU", Content::number, 1},
               {"ELAPSED", Content::number, 3},
               {"END", Content::label},
               {"COMMAND", Content::text}});
  for (const auto& [process, depth] : process_tree(run)) {
    const Figures& figures = process->figures;
    std::string command(2 * std::min(depth, kDeepestTreeIndent), ' ');
    if (process->replaces_id) command += "→ ";
    if (!process->observed) command += "(not recorded) ";
    if (process->forked) command += "(fork) ";
    // On a screen, a directory would push the program's name off the line.
    command += terminal.width ? short_command_text(process->command) : command_text(process->command);
    table.add_row({std::to_string(process->id), id_text(process->pid), bytes_text(figures[max_live_bytes]),
                   bytes_text(figures[max_rss_bytes]), bytes_text(figures[allocated_bytes]),
                   seconds_text(figures[total_cpu_seconds]), seconds_text(figures[total_wall_seconds]),
                   end_cell(process->end), command});
  }
  return table.render(terminal) + notes_footer(run.notes, terminal);
}

std::string render_threads(const Run& run, const Terminal& terminal) {
  const bool show_pids = run.processes.size() > 1;
  const auto optional_column = [](const char* title, int drop_order) {
    return Column{title, Content::number, drop_order};
  };
  std::vector<Column> columns{{"TID"},
                              {"NAME", Content::text},
                              optional_column("START", 7),
                              optional_column("ELAPSED", 2),
                              {"CPU"},
                              {"RUN QUEUE"},
                              {"LOCK WAIT"},
                              optional_column("OTHER WAITS", 6),
                              optional_column("ALLOCATED", 1),
                              optional_column("FREED", 3),
                              optional_column("SPINS", 4),
                              optional_column("YIELDS", 5)};
  if (show_pids) columns.insert(columns.begin(), Column{"PID"});
  Table table(columns);
  for (const Process& process : run.processes) {
    for (const Thread& thread : process.threads) {
      const Figures& figures = thread.figures;
      Observed other_waits;
      for (const SyncFigures& kind : kSyncFigures) {
        if (!kind.is_lock) add_to(other_waits, figures[kind.wait_seconds]);
      }
      const Observed elapsed =
          thread.start_seconds
              ? excess(thread.end_seconds.value_or(process.last_seen_seconds), thread.start_seconds)
              : std::nullopt;
      std::vector<Cell> row{
          id_text(thread.tid),
          thread.tid ? thread.name : "(" + counted(thread.thread_count, "earlier thread") + ")",
          seconds_text(thread.start_seconds),
          seconds_text(elapsed),
          seconds_text(figures[total_cpu_seconds]),
          seconds_text(figures[run_queue_seconds]),
          seconds_text(figures[lock_wait_seconds]),
          seconds_text(other_waits),
          bytes_text(figures[allocated_bytes]),
          bytes_text(figures[freed_bytes]),
          with_commas(figures[spin_count]),
          with_commas(figures[yield_count])};
      if (show_pids) row.insert(row.begin(), id_text(process.pid));
      table.add_row(std::move(row));
    }
  }
  return (table.empty() ? "No thread was recorded.\n" : table.render(terminal)) +
         notes_footer(run.notes, terminal);
}

std::string render_locks(const Run& run, Symbolizer& symbolizer, size_t limit, const Terminal& terminal) {
  const auto [contended, idle] = rank_locks(run);
  const bool show_pids = run.processes.size() > 1;
  std::string text = run.figures[lock_count] ? "No lock was contended.\n" : "No lock was observed.\n";
  if (!contended.empty()) text = lock_table(contended, "LOCK", show_pids, limit, symbolizer, terminal);
  if (!idle.empty()) {
    text += "\nIdle waits, and futexes that are not named as locks:\n" +
            lock_table(idle, "OBJECT", show_pids, limit, symbolizer, terminal);
  }
  return text + notes_footer(notes_with_symbols(run.notes, symbolizer), terminal);
}

}  // namespace libstat
