#include "reporter/export/page_tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "reporter/model/sync.h"
#include "reporter/render/labels.h"
#include "reporter/symbols/locks.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

constexpr size_t kPageSites = 8;
constexpr size_t kPageThreads = 5000;
constexpr size_t kPageLocks = 200;
constexpr size_t kPageCommandWidth = 1000;
constexpr size_t kDeepestIndent = 20;

struct PageColumn {
  std::string_view title;
  const char* kind = "number";  // or "name", "text" or "span"
};

Json page_table(const char* title, const std::string& caption, std::initializer_list<PageColumn> columns,
                Json rows) {
  Json heads = Json::array();
  for (const PageColumn& column : columns) heads.push_back(Json::array({column.title, column.kind}));
  return {{"title", title}, {"caption", caption}, {"columns", std::move(heads)}, {"rows", std::move(rows)}};
}

Json span_cell(Number from, Number to, Number whole) {
  const auto place = [&](Number value) {
    return whole > 0 ? static_cast<double>(std::clamp<Number>(value / whole, 0, 1)) : 0;
  };
  return Json::array({place(from), place(to)});
}

Json lifetime_cell(const Run& run, double from_seconds, double to_seconds) {
  const double start = run.processes.front().start_seconds;
  return span_cell(from_seconds - start, to_seconds - start,
                   run.figures[Figure::total_wall_seconds].value_or(0));
}

std::string figure_cell(const Figures& figures, Figure figure) {
  return figure_text(info(figure).unit, figures[figure]);
}

// Keeps the `limit` highest, highest first, and says how many went.
template <class Item>
std::string keep_highest(std::vector<Item>& items, size_t limit, const auto& value) {
  std::stable_sort(items.begin(), items.end(),
                   [&](const Item& a, const Item& b) { return value(a) > value(b); });
  if (items.size() <= limit) return "";
  std::string remark =
      fmt::format(" The top {} of {} are shown.", with_commas(limit), with_commas(items.size()));
  items.resize(limit);
  return remark;
}

Json page_process_table(const Run& run) {
  Json rows = Json::array();
  for (const auto& [process, depth] : process_tree(run)) {
    rows.push_back({std::string(2 * std::min(depth, kDeepestIndent), ' ') +
                        shorten(short_command_text(process->command), kPageCommandWidth),
                    id_text(process->pid),
                    lifetime_cell(run, process->start_seconds, process->last_seen_seconds),
                    figure_cell(process->figures, Figure::max_live_bytes),
                    figure_cell(process->figures, Figure::max_rss_bytes),
                    figure_cell(process->figures, Figure::allocated_bytes),
                    figure_cell(process->figures, Figure::total_cpu_seconds), end_text(process->end)});
  }
  return page_table("Processes", counted(run.processes.size(), "program image") + ", each under its parent.",
                    {{"Command", "name"},
                     {"Pid"},
                     {"Lifetime", "span"},
                     {"Peak heap"},
                     {"Peak RSS"},
                     {"Allocated"},
                     {"CPU"},
                     {"End", "text"}},
                    std::move(rows));
}

Json page_thread_table(const Run& run) {
  using Entry = std::pair<const Process*, const Thread*>;
  std::vector<Entry> threads;
  for (const Process& process : run.processes) {
    if (process.threads.size() == 1 && run.processes.size() > 1) continue;
    for (const Thread& thread : process.threads) threads.emplace_back(&process, &thread);
  }
  std::string caption = run.processes.size() > 1 ? "Processes with one thread are left out."
                                                 : "When each ran, and what it waited for.";
  caption += keep_highest(threads, kPageThreads, [](const Entry& entry) {
    return entry.second->figures[Figure::total_cpu_seconds];
  });
  std::sort(threads.begin(), threads.end());

  Json rows = Json::array();
  for (const auto& [process, thread] : threads) {
    const Figures& figures = thread->figures;
    const double end_seconds = thread->end_seconds.value_or(process->last_seen_seconds);
    rows.push_back(
        {thread->tid ? printable(thread->name) : counted(thread->thread_count, "earlier thread"),
         id_text(thread->tid),
         thread->start_seconds ? lifetime_cell(run, *thread->start_seconds, end_seconds) : Json(),
         figure_cell(figures, Figure::total_cpu_seconds), figure_cell(figures, Figure::run_queue_seconds),
         figure_cell(figures, Figure::lock_wait_seconds), figure_cell(figures, Figure::allocated_bytes),
         figure_cell(figures, Figure::freed_bytes)});
  }
  return page_table("Threads", caption,
                    {{"Name", "name"},
                     {"Tid"},
                     {"Lifetime", "span"},
                     {"CPU"},
                     {"Run queue"},
                     {"Lock wait"},
                     {"Allocated"},
                     {"Freed"}},
                    std::move(rows));
}

Json page_lock_table(const Run& run, Symbolizer& symbolizer) {
  std::vector<RankedLock> locks = rank_locks(run).contended;
  const std::string remark =
      keep_highest(locks, kPageLocks, [](const RankedLock& ranked) { return ranked.lock->wait_seconds; });
  Json rows = Json::array();
  for (const RankedLock& ranked : locks) {
    const Lock* lock = ranked.lock;
    rows.push_back({printable(lock_name(ranked, symbolizer) + " in " +
                              frame_label(symbolizer.culprit(ranked.process->stacks, lock->stack))),
                    sync_figures(lock->kind).name,
                    span_cell(0, lock->wait_seconds, locks.front().lock->wait_seconds),
                    duration_text(lock->wait_seconds), with_commas(lock->wait_count),
                    duration_text(lock->max_wait_seconds)});
  }
  return page_table(
      "Locks",
      locks.empty() ? "No contended lock was seen." : "Contended locks, each with one long waiter." + remark,
      {{"Lock", "name"}, {"Kind", "text"}, {"", "span"}, {"Waited"}, {"Waits"}, {"Longest"}},
      std::move(rows));
}

Json page_size_table(const Run& run) {
  SizeClass most;
  for (const SizeClass& size : run.sizes) {
    most.allocation_count = std::max(most.allocation_count, size.allocation_count);
    most.allocated_bytes = std::max(most.allocated_bytes, size.allocated_bytes);
  }
  Json rows = Json::array();
  for (const SizeClass& size : run.sizes) {
    rows.push_back({size_class_text(size), with_commas(size.allocation_count),
                    span_cell(0, size.allocation_count, most.allocation_count),
                    bytes_text(size.allocated_bytes),
                    span_cell(0, size.allocated_bytes, most.allocated_bytes)});
  }
  return page_table(
      "Sizes", run.sizes.empty() ? "No allocation was seen." : "Every allocation, by the size asked for.",
      {{"Bytes", "name"}, {"Allocations"}, {"", "span"}, {"Allocated"}, {"", "span"}}, std::move(rows));
}

}  // namespace

Json page_tables(const Run& run, Symbolizer& symbolizer) {
  Json tables = Json::array({page_process_table(run)});
  if (Json threads = page_thread_table(run); !threads["rows"].empty()) tables.push_back(std::move(threads));
  tables.push_back(page_lock_table(run, symbolizer));
  tables.push_back(page_size_table(run));
  return tables;
}

Json page_site_table(const SiteRanking& ranking) {
  const MeasureInfo& measure = info(ranking.measure);
  Json rows = Json::array();
  for (const Site& site : ranking.sites) {
    const Estimate& estimate = measured(site, ranking.measure);
    if (estimate.value == 0 || rows.size() == kPageSites) break;
    rows.push_back({printable(site.key), span_cell(0, ranking.share(site), 1),
                    percent_text(ranking.share(site)), figure_text(measure.unit, estimate.value),
                    ranking.exact ? "exact" : "±" + figure_text(measure.unit, estimate.margin()),
                    with_commas(site.allocation_count.value)});
  }
  return page_table(
      "Sites", "",
      {{"Top sites", "name"}, {"", "span"}, {"Share"}, {measure.title}, {"Error"}, {"Calls in all"}},
      std::move(rows));
}

}  // namespace libstat
