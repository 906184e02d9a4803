#include "reporter/export/page_tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"
#include "reporter/views/locks.h"
#include "reporter/views/processes.h"
#include "reporter/views/sites.h"
#include "reporter/views/sizes.h"
#include "reporter/views/threads.h"

namespace libstat {
namespace {

constexpr size_t kPageSites = 8;
constexpr size_t kPageThreads = 5000;
constexpr size_t kPageLocks = 200;
// To a table, the page is a very wide screen. Longer cells are cut.
constexpr size_t kPageWidth = 1000;
constexpr Terminal kPageScreen{kPageWidth};

// The cell's class in page.css.
std::string_view cell_class(Content content) {
  if (content == Content::number) return "number";
  if (content == Content::bar) return "span";
  return content == Content::label ? "text" : "name";
}

Json page_cell(const Cell& cell, Content content) {
  return content == Content::bar ? or_null(cell.extent) : Json(shorten(cell.text, kPageWidth));
}

Json page_table(const char* title, const std::string& caption, const Table& table) {
  const std::vector<Column>& columns = table.columns();
  std::vector<size_t> shown;
  for (size_t i = 0; i < columns.size(); i++) {
    if (columns[i].shown == Shown::always || columns[i].shown == Shown::on_page) shown.push_back(i);
  }
  // A terminal has names last, since their length varies. The page can lead with them.
  std::stable_partition(shown.begin(), shown.end(),
                        [&](size_t i) { return cell_class(columns[i].content) == "name"; });

  Json heads = Json::array();
  for (const size_t i : shown)
    heads.push_back(Json::array({columns[i].title, cell_class(columns[i].content)}));
  Json rows = Json::array();
  for (const Table::Row& row : table.rows()) {
    if (row.is_detail) continue;
    Json& cells = rows.emplace_back();
    for (const size_t i : shown) cells.push_back(page_cell(row.cells[i], columns[i].content));
  }
  return {{"title", title}, {"caption", caption}, {"columns", std::move(heads)}, {"rows", std::move(rows)}};
}

std::string top_rows_text(size_t limit, size_t count) {
  return count > limit ? fmt::format(" The top {} of {} are shown.", with_commas(limit), with_commas(count))
                       : "";
}

Json page_thread_table(const Run& run) {
  const bool is_tree = run.processes.size() > 1;
  std::vector<ThreadRow> threads = thread_rows(run);
  std::erase_if(threads, [&](const ThreadRow& row) { return is_tree && row.process->threads.size() == 1; });
  const std::string caption =
      (is_tree ? "Processes with one thread are left out." : "When each ran, and what it waited for.") +
      top_rows_text(kPageThreads, threads.size());
  // Keeps those that used the most CPU time, in their first order.
  std::stable_sort(threads.begin(), threads.end(), [](const ThreadRow& a, const ThreadRow& b) {
    return a.thread->figures[Figure::total_cpu_seconds] > b.thread->figures[Figure::total_cpu_seconds];
  });
  threads.resize(std::min(threads.size(), kPageThreads));
  std::sort(threads.begin(), threads.end(), [](const ThreadRow& a, const ThreadRow& b) {
    return std::tie(a.process, a.thread) < std::tie(b.process, b.thread);
  });
  return page_table("Threads", caption, thread_table(run, threads));
}

Json page_lock_table(const Run& run, Symbolizer& symbolizer) {
  const std::vector<RankedLock> locks = rank_locks(run).contended;
  const std::string caption = locks.empty()
                                  ? "No contended lock was seen."
                                  : "Contended locks, each with the code that held it and waited for it." +
                                        top_rows_text(kPageLocks, locks.size());
  return page_table("Locks", caption, lock_table({run, symbolizer, kPageLocks, kPageScreen}, locks, "Lock"));
}

}  // namespace

Json page_tables(const Run& run, Symbolizer& symbolizer) {
  Json tables = Json::array();
  tables.push_back(page_table("Processes",
                              counted(run.processes.size(), "program image") + ", each under its parent.",
                              process_table(run, kPageScreen)));
  if (Json threads = page_thread_table(run); !threads["rows"].empty()) tables.push_back(std::move(threads));
  tables.push_back(page_lock_table(run, symbolizer));
  tables.push_back(page_table(
      "Sizes", run.sizes.empty() ? "No allocation was seen." : "Every allocation, by the size asked for.",
      size_table(run, kPageScreen)));
  return tables;
}

Json page_site_table(const Run& run, Symbolizer& symbolizer, const SiteRanking& ranking) {
  return page_table("Sites", "",
                    site_table({run, symbolizer, kPageSites, kPageScreen}, ranking, Grouping::line, 0));
}

}  // namespace libstat
