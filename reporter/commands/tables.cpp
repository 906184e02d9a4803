#include "reporter/commands/tables.h"

#include <unistd.h>

#include "reporter/files.h"
#include "reporter/render/json.h"
#include "reporter/render/sites.h"
#include "reporter/render/tables.h"
#include "reporter/symbols/locks.h"

namespace libstat {
namespace {

size_t row_limit(const ListingOptions& options, size_t default_rows) {
  return options.limit == 0U ? SIZE_MAX : options.limit.value_or(options.json ? SIZE_MAX : default_rows);
}

std::string table_report(const Run& run, const TableOptions& options) {
  const Terminal terminal = Terminal::of(STDOUT_FILENO);
  const bool json = options.json;
  const size_t limit = row_limit(options, kDefaultTableRows);
  Symbolizer symbolizer(options.symbols);
  switch (options.kind) {
    case TableKind::processes:
      return json ? render_processes_json(run) : render_processes(run, terminal);
    case TableKind::threads:
      return json ? render_threads_json(run) : render_threads(run, terminal);
    case TableKind::locks:
      return json ? render_locks_json(run, symbolizer, limit)
                  : render_locks(run, symbolizer, limit, terminal);
    case TableKind::memory:
      return json ? render_memory_json(run, symbolizer, limit)
                  : render_memory(run, symbolizer, limit, terminal);
    case TableKind::sizes:
      return json ? render_sizes_json(run) : render_sizes(run, terminal);
    case TableKind::timeline:
      break;
  }
  return json ? render_timeline_json(run) : render_timeline(run, terminal);
}

}  // namespace

void print_table(const TableOptions& options) {
  const Run run = with_futex_locks(load_run(options.trace, options.selection), options.symbols);
  write_stdout(table_report(run, options));
}

void print_sites(const SitesOptions& options) {
  const Run run = load_run(options.trace, options.selection);
  require_sites(run);
  Symbolizer symbolizer(options.symbols);
  // A reader wants each line once; a script can group whole stacks in any way.
  const SiteQuery query{options.measure,
                        options.grouping.value_or(options.json ? Grouping::stack : Grouping::line)};
  const size_t limit = row_limit(options, kDefaultSiteRows);
  write_stdout(options.json ? render_sites_json(run, symbolizer, query, limit)
                            : render_sites(run, symbolizer, query, limit, options.caller_count,
                                           Terminal::of(STDOUT_FILENO)));
}

}  // namespace libstat
