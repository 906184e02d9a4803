#include "reporter/commands/tables.h"

#include <unistd.h>

#include "reporter/files.h"
#include "reporter/render/json.h"
#include "reporter/render/tables.h"
#include "reporter/symbols/locks.h"

namespace libstat {
namespace {

constexpr size_t kDefaultRowLimit = 10;

std::string table_report(const Run& run, const TableOptions& options) {
  const Terminal terminal = Terminal::of(STDOUT_FILENO);
  const bool json = options.json;
  const size_t limit =
      options.limit == 0U ? SIZE_MAX : options.limit.value_or(json ? SIZE_MAX : kDefaultRowLimit);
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

}  // namespace libstat
