#include "reporter/render/labels.h"

#include <fmt/core.h>

#include <cstring>
#include <unordered_map>
#include <utility>

#include "reporter/text/numbers.h"

namespace libstat {

std::string end_text(const End& end) {
  switch (end.kind) {
    case EndKind::exited:
      return end.status ? fmt::format("exited with {}", *end.status) : "exited";
    case EndKind::signalled: {
      const int number = end.signal.value_or(0);
      const char* name = sigabbrev_np(number);
      return name != nullptr ? fmt::format("killed by SIG{}", name)
                             : fmt::format("killed by signal {}", number);
    }
    case EndKind::replaced:
      return "replaced by exec";
    case EndKind::running:
      return "running";
    case EndKind::unknown:
      break;
  }
  return "end unknown";
}

std::string size_class_text(const SizeClass& size_class) {
  const std::string from = with_commas(size_class.min_bytes);
  if (!size_class.max_bytes) return from + " and more";
  return size_class.max_bytes == size_class.min_bytes ? from
                                                      : from + " - " + with_commas(*size_class.max_bytes);
}

std::vector<TreeRow> process_tree(const Run& run) {
  // Only a process that started earlier can be above another, so a damaged trace cannot make a cycle.
  std::unordered_map<uint32_t, std::vector<const Process*>> below;
  std::vector<const Process*> roots;
  for (const Process& process : run.processes) {
    const auto above = process.replaces_id ? process.replaces_id : process.parent_id;
    (above && below.contains(*above) ? below[*above] : roots).push_back(&process);
    below.try_emplace(process.id);
  }
  std::vector<TreeRow> rows;
  std::vector<TreeRow> pending;
  const auto schedule = [&](const std::vector<const Process*>& processes, size_t depth) {
    for (const Process* next : std::vector(processes.rbegin(), processes.rend())) {
      pending.push_back({next, next->replaces_id && depth > 0 ? depth - 1 : depth});
    }
  };
  for (schedule(roots, 0); !pending.empty();) {
    const TreeRow row = rows.emplace_back(pending.back());
    pending.pop_back();
    schedule(std::exchange(below[row.process->id], {}), row.depth + 1);
  }
  return rows;
}

}  // namespace libstat
