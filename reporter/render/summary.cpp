#include "reporter/render/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "reporter/model/derived.h"
#include "reporter/model/notes.h"
#include "reporter/model/sync.h"
#include "reporter/render/highlights.h"
#include "reporter/render/labels.h"
#include "reporter/render/remarks.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

using enum Figure;

constexpr size_t kWidthInAFile = 160;
constexpr size_t kLargestProcessCount = 3;

// Summary lines break after a comma, and never within a phrase.
std::string list_lines(std::string head, const std::vector<std::string>& phrases, size_t indent,
                       const Terminal& terminal) {
  if (phrases.empty()) return "";
  const size_t width = terminal.width.value_or(SIZE_MAX);
  size_t columns = display_width(head);
  for (const std::string& phrase : phrases) {
    const bool first = &phrase == &phrases.front();
    if (!first && columns + display_width(phrase) + 3 > width) {
      head.append(",\n").append(indent, ' ');
      columns = indent;
    } else if (!first) {
      head += ", ";
      columns += 2;
    }
    head += phrase;
    columns += display_width(phrase);
  }
  return head + "\n";
}

// A name, shortened to leave `taken` columns for the rest of its line.
std::string fitted_name(const std::string& name, size_t taken, const Terminal& terminal) {
  constexpr size_t kShortestName = 20;
  return shorten_name(printable(name),
                      std::max(terminal.width.value_or(kWidthInAFile), taken + kShortestName) - taken);
}

std::string mebibytes(Number bytes) {
  return fixed_text(bytes / (1 << 20), 1);
}

std::string heading(const Run& run, const Terminal& terminal) {
  const Process& first = run.processes.front();
  const Process* last = &run.last_main_image();
  size_t running_count = 0;
  for (const Process& process : run.processes) {
    running_count += process.end.kind == EndKind::running && &process != last ? 1 : 0;
  }
  std::vector<std::string> facts;
  if (first.pid) facts.push_back(fmt::format("pid {}", *first.pid));
  if (last->allocator)
    facts.push_back(
        printable(*last->allocator == "glibc" ? "glibc " + last->libc_version : *last->allocator));
  if (run.pid_count() > 1) facts.push_back(counted(run.pid_count(), "process", "processes"));
  const std::string elapsed = seconds_text(last->last_seen_seconds - first.start_seconds, 2);
  const char* link = last->end.kind == EndKind::running   ? " for "
                     : last->end.kind == EndKind::unknown ? ", last seen at "
                                                          : " after ";
  facts.push_back(end_text(last->end) + link + elapsed);
  if (running_count > 0) facts.push_back(fmt::format("{} more running", with_commas(running_count)));

  const size_t width = terminal.width.value_or(kWidthInAFile);
  const std::string command = shorten(command_text(first.command), width);
  const std::string tail = fmt::format("({})", fmt::join(facts, ", "));
  const bool fits = !terminal.width || display_width(command) + 3 + display_width(tail) <= width;
  return terminal.paint(Style::bold, command) + (fits ? "   " + tail + "\n" : "\n" + wrap(tail, width, " "));
}

std::string heap_lines(const Figures& figures, const Terminal& terminal) {
  if (!figures[allocated_bytes]) return "";
  const auto bytes = [&](Figure figure, std::string_view what) {
    return fmt::format("{:>16} bytes {}", with_commas(figures[figure]), what);
  };
  std::string text = bytes(allocated_bytes, fmt::format("allocated in the heap ({})\n",
                                                        counted(*figures[allocation_count], "call")));
  if (figures[copied_bytes] > 0) text += bytes(copied_bytes, "copied by realloc\n");
  std::vector<std::string> residency{"at " + seconds_text(figures[max_live_at_seconds], 2)};
  if (figures[max_live_error_bytes] > 0)
    residency.push_back("within " + with_commas(figures[max_live_error_bytes]));
  residency.push_back(fmt::format("average {} over {})", with_commas(figures[average_live_bytes]),
                                  counted(*figures[residency_sample_count], "sample")));
  text += list_lines(bytes(max_live_bytes, "maximum residency ("), residency, 23, terminal);
  if (figures[max_slop_bytes]) text += bytes(max_slop_bytes, "maximum slop\n");
  return text;
}

std::string rss_line(const Figures& figures, const Terminal& terminal) {
  if (!figures[max_rss_bytes]) return "";
  const std::string peak = mebibytes(*figures[max_rss_bytes]);
  std::string head = fmt::format("{:>16} MiB peak RSS", peak);
  if (figures[memory_limit_bytes])
    head += fmt::format(" (limit {})", mebibytes(*figures[memory_limit_bytes]));
  std::vector<std::string> parts;
  const auto add_part = [&](Figure figure, std::string_view label) {
    constexpr Number kSmallestShown = 0.05L * (1 << 20);
    if (std::abs(figures[figure].value_or(0)) >= kSmallestShown)
      parts.push_back(fmt::format("{} {}", mebibytes(*figures[figure]), label));
  };
  for (const MemoryPart& part : kMemoryParts) add_part(part.figure, part.label);
  if (parts.empty()) return head + "\n";
  add_part(breakdown_other_bytes, "other");
  parts.back() += fmt::format(" (at {})", seconds_text(figures[breakdown_at_seconds], 2));
  // The parts are those of a sample, and the kernel's peak may lie between two.
  if (figures[breakdown_rss_bytes] < 0.98L * *figures[max_rss_bytes]) {
    head += fmt::format("; of {} sampled", mebibytes(*figures[breakdown_rss_bytes]));
  }
  return list_lines(head + ": ", parts, 21, terminal);
}

std::string call_lines(const Figures& figures) {
  std::string text;
  const auto add_line = [&](const char* name, Figure calls, Figure cpu, Figure wall, Figure average,
                            Figure longest) {
    if (!(figures[calls] > 0)) return;
    text += fmt::format("  {} {:>13} {:5} {:>10} {:>8} {:>10} {:>10}\n", name, with_commas(figures[calls]),
                        figures[calls] == 1 ? "call" : "calls", seconds_text(figures[cpu]),
                        seconds_text(figures[wall]), duration_text(figures[average]),
                        duration_text(figures[longest]));
  };
  add_line("Small", small_call_count, small_cpu_seconds, small_wall_seconds, small_average_pause_seconds,
           small_max_pause_seconds);
  add_line("Large", large_call_count, large_cpu_seconds, large_wall_seconds, large_average_pause_seconds,
           large_max_pause_seconds);
  return text.empty() ? "" : fmt::format("{:>69}\n", "Tot time (elapsed)  Avg pause  Max pause") + text;
}

std::string task_line(const Figures& figures) {
  if (!figures[task_count]) return "";
  return fmt::format("  TASKS: {} ({} at peak{}){}\n", with_commas(figures[task_count]),
                     with_commas(figures[peak_task_count]),
                     figures[cpu_count] ? ", on " + counted(*figures[cpu_count], "CPU") : "",
                     figures[work_balance] ? ", work balance " + percent_text(figures[work_balance], 0) : "");
}

std::string sync_lines(const Figures& figures, const Terminal& terminal) {
  std::vector<std::string> locks;
  if (figures[lock_count] > 0 || figures[lock_wait_seconds] > 0) {
    locks.push_back(counted(*figures[lock_count], "lock"));
    const std::string waited = seconds_text(figures[lock_wait_seconds], 2);
    if (figures[lock_wait_seconds] > 0) {
      // Only an acquisition counts as contended, and a deadlock or a timeout has none.
      locks[0] += figures[lock_contended_count] > 0
                      ? fmt::format(" ({} contended, {} waiting)",
                                    percent_text(figures[lock_contended_share]), waited)
                      : fmt::format(" ({} in waits that did not get the lock)", waited);
    }
  }
  if (figures[spin_count] > 0) locks.push_back(counted(*figures[spin_count], "spin"));
  if (figures[yield_count] > 0) locks.push_back(counted(*figures[yield_count], "yield"));
  std::vector<std::string> waits;
  for (const SyncFigures& kind : kSyncFigures) {
    if (kind.is_lock || !(figures[kind.wait_seconds] > 0)) continue;
    waits.push_back(fmt::format("{} {} ({} completed)", kind.name,
                                seconds_text(figures[kind.wait_seconds], 2),
                                with_commas(figures[kind.count])));
  }
  return list_lines("  SYNC:  ", locks, 9, terminal) + list_lines("  WAITS: ", waits, 9, terminal);
}

std::string phase_lines(const Figures& figures) {
  std::string text;
  const auto add_line = [&](const char* name, Figure cpu, Figure wall, const char* remark = "") {
    if (!figures[cpu] && !figures[wall]) return;
    text += fmt::format("  {:<7} time {:>9}  ({:>8} elapsed){}\n", name, seconds_text(figures[cpu]),
                        seconds_text(figures[wall]), remark);
  };
  if (figures[init_wall_seconds]) {
    add_line("INIT", init_cpu_seconds, init_wall_seconds);
    add_line("MUT", mutator_cpu_seconds, mutator_wall_seconds);
    add_line("ALLOC", allocator_cpu_seconds, allocator_wall_seconds, "   estimated");
    add_line("PROF", profiler_cpu_seconds, profiler_wall_seconds, "   estimated");
    add_line("EXIT", exit_cpu_seconds, exit_wall_seconds);
  }
  add_line("Total", total_cpu_seconds, total_wall_seconds);
  return text;
}

std::string rate_lines(const Figures& figures) {
  std::string text;
  if (figures[alloc_bytes_per_second]) {
    text += fmt::format("  Alloc rate    {} bytes per MUT second\n",
                        with_commas(figures[alloc_bytes_per_second]));
  }
  if (figures[productivity_cpu]) {
    text += fmt::format("  Productivity  {} of total user, {} of total elapsed\n",
                        percent_text(figures[productivity_cpu]), percent_text(figures[productivity_wall]));
  }
  return text;
}

// Ranked by heap or by RSS, which need not agree: a compiler keeps most of its memory outside the heap.
std::string largest_line(const Run& run, const char* head, Figure figure, const Terminal& terminal) {
  std::vector<const Process*> processes;
  for (const Process& process : run.processes) {
    if (process.figures[figure] > 0) processes.push_back(&process);
  }
  std::stable_sort(processes.begin(), processes.end(), [&](const Process* a, const Process* b) {
    return a->figures[figure] > b->figures[figure];
  });
  processes.resize(std::min(processes.size(), kLargestProcessCount));
  std::vector<std::string> phrases;
  phrases.reserve(processes.size());
  for (const Process* process : processes) {
    phrases.push_back(bytes_text(process->figures[figure]) + " " +
                      fitted_name(process_name(*process), 28, terminal));
  }
  return list_lines(head, phrases, 16, terminal);
}

std::string culprit_lines(const Run& run, Symbolizer& symbolizer, const Terminal& terminal) {
  std::string text;
  if (run.processes.size() > 1) {
    text += largest_line(run, "  Largest heap: ", max_live_bytes, terminal) +
            largest_line(run, "  Largest RSS:  ", max_rss_bytes, terminal);
  }
  const Highlights highlights = find_highlights(run, symbolizer);
  std::vector<std::string> sites;
  sites.reserve(highlights.peak_sites.size());
  double error = 0;
  for (const PeakSite& site : highlights.peak_sites) {
    sites.push_back(percent_text(site.share, 0) + " " + fitted_name(site.label, 22, terminal));
    error = std::max(error, site.share_error);
  }
  if (!sites.empty() && !highlights.peak_sites_exact)
    sites.push_back("estimated to ±" + counted(std::max(1.0, std::ceil(100 * error)), "point"));
  const std::string head =
      highlights.peak_process == nullptr
          ? "  At the peak:  "
          : fmt::format("  At the peak of {}:\n{:16}",
                        fitted_name(process_name(*highlights.peak_process), 18, terminal), "");
  const size_t last_line = head.rfind('\n') + 1;
  if (!sites.empty())
    text += head.substr(0, last_line) + list_lines(head.substr(last_line), sites, 16, terminal);
  if (const auto& lost = run.figures[unreachable_bytes]) {
    text += *lost == 0 ? "  Unreachable:  nothing\n"
                       : fmt::format("  Unreachable:  {}. Try: statreport leaks\n", bytes_text(lost));
  }
  if (const auto& growing = highlights.growing) {
    text += fmt::format("  Growing:      {} an hour in {}. Try: statreport leaks\n",
                        bytes_text(growing->bytes_per_second * kSecondsPerHour),
                        fitted_name(growing->label, 60, terminal));
  }
  if (const auto& lock = highlights.most_waited) {
    std::vector<std::string> phrases{fitted_name(lock->name, 17, terminal),
                                     duration_text(lock->wait_seconds)};
    if (lock->holder) {
      const std::string lead = percent_text(lock->holder_share, 0) + " of it while ";
      const std::string tail = " held it";
      phrases.push_back(lead + fitted_name(*lock->holder, 16 + lead.size() + tail.size(), terminal) + tail);
    } else {
      if (lock->waiter) phrases.push_back("in " + fitted_name(*lock->waiter, 20, terminal));
      phrases.emplace_back("holder unknown");
    }
    text += list_lines("  Most waited:  ", phrases, 16, terminal);
  }
  if (const auto& deadlock = highlights.deadlock) {
    text += fmt::format("  Deadlock:     {}{}. Try: statreport stuck\n",
                        counted(deadlock->thread_count, "thread"),
                        deadlock->seconds ? ", for " + duration_text(deadlock->seconds) : "");
  }
  return text;
}

std::string remark_lines(const Run& run, const Terminal& terminal) {
  std::string text;
  if (run.verdict) text += remark_text("Verdict", run.verdict->message, terminal, "  ");
  if (run.advice) text += remark_text("Note", run.advice->message, terminal, "  ");
  return text + notes_text(run.notes, terminal, "  ");
}

}  // namespace

std::string render_summary(const Run& run, Symbolizer& symbolizer, const Terminal& terminal) {
  const Figures& figures = run.figures;
  std::string text = heading(run, terminal);
  for (const std::string& paragraph :
       {heap_lines(figures, terminal) + rss_line(figures, terminal), call_lines(figures),
        task_line(figures) + sync_lines(figures, terminal), phase_lines(figures), rate_lines(figures),
        culprit_lines(run, symbolizer, terminal) + remark_lines(run, terminal)}) {
    if (!paragraph.empty()) text += "\n" + paragraph;
  }
  return text;
}

}  // namespace libstat
