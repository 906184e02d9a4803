#include "reporter/model/load.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include <set>

#include "reporter/error.h"
#include "reporter/model/combine.h"
#include "reporter/model/derived.h"
#include "reporter/model/describe.h"
#include "reporter/model/findings.h"
#include "reporter/model/folded.h"
#include "reporter/model/notes.h"
#include "reporter/model/scans.h"
#include "reporter/read/trace_file.h"

namespace libstat {
namespace {

using enum Figure;

// What is known from outside, even of a process that was not recorded.
void describe_from_outside(const Lifetime& lifetime, Process& process) {
  Figures& figures = process.figures;
  const KernelCounts kernel = lifetime.at_end.since(lifetime.at_start);
  if (process.observed || lifetime.end.kind != EndKind::unknown) {
    figures[total_wall_seconds] = ns_to_seconds(lifetime.end_ns - lifetime.start_ns);
  }
  figures[total_cpu_seconds] = ns_to_seconds(kernel.cpu_ns);
  figures[system_seconds] = ns_to_seconds(kernel.system_ns);
  if (kernel.system_ns) figures[user_seconds] = ns_to_seconds(excess(kernel.cpu_ns, kernel.system_ns));
  figures[page_faults] = kernel.page_faults;
  figures[context_switches] = kernel.context_switches;
  figures[cpu_migrations] = kernel.cpu_migrations;
  figures[max_rss_bytes] = figures[largest_process_rss_bytes] = lifetime.max_rss_bytes;
}

void describe_process(const Descent& entry, const Lifetime& lifetime, uint64_t run_start_ns,
                      Process& process) {
  static const Image no_records;
  const Evidence evidence{entry.image != nullptr ? *entry.image : no_records, lifetime, run_start_ns};
  if (entry.identity.pid != 0) process.pid = entry.identity.pid;
  process.command = *entry.command;
  process.observed = entry.image != nullptr;
  process.forked = entry.is_fork();
  process.start_seconds = evidence.seconds_at(lifetime.start_ns);
  process.last_seen_seconds = evidence.seconds_at(lifetime.end_ns);
  process.end = lifetime.end;
  process.may_have_ended_earlier = lifetime.may_have_ended_earlier;
  describe_from_outside(lifetime, process);
  if (process.observed) {
    if (entry.image->process.allocator[0] != '\0')
      process.allocator = field_text(entry.image->process.allocator);
    process.libc_version = field_text(entry.image->process.libc_version);
    describe_heap(evidence, process);
    describe_threads(evidence, process);
    describe_phases(evidence, process);
    describe_stacks(evidence, process);
    derive_ratios(process.figures);
  } else {
    process.figures[mutator_cpu_seconds] = process.figures[total_cpu_seconds];
    process.figures[mutator_wall_seconds] = process.figures[total_wall_seconds];
  }
  describe_timeline(evidence, process);
  process.notes = process_notes(process, entry.image);
  judge(process, {&process, 1});
}

// An image that did not live to read its limits has those of the one that it came from.
std::vector<const format::LimitsRecord*> find_limits(const std::vector<Descent>& lineage) {
  std::vector<const format::LimitsRecord*> limits(lineage.size());
  for (size_t i = 0; i < lineage.size(); i++) {
    const Descent& entry = lineage[i];
    if (const auto elder = entry.predecessor ? entry.predecessor : entry.parent) limits[i] = limits[*elder];
    if (entry.image != nullptr && !entry.image->limits.empty()) limits[i] = entry.image->limits.data();
  }
  return limits;
}

void describe_limits(const format::LimitsRecord& limits, Figures& figures) {
  constexpr Number kMillicpusPerCpu = 1000;
  figures[memory_limit_bytes] = if_known(limits.memory_bytes);
  if (const Observed quota = if_known(limits.millicpus); quota > 0 && figures[cpu_count])
    figures[cpu_count] = at_most(figures[cpu_count], std::ceil(*quota / kMillicpusPerCpu));
}

// Ids follow start order, and do not depend on the selection.
std::vector<Process> describe_processes(const std::vector<Descent>& lineage,
                                        const std::vector<Lifetime>& lifetimes, uint64_t run_start_ns,
                                        const Selection& selection) {
  std::vector<size_t> order(lineage.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return lifetimes[a].start_ns < lifetimes[b].start_ns; });
  std::vector<uint32_t> ids(order.size());
  for (size_t rank = 0; rank < order.size(); rank++) ids[order[rank]] = static_cast<uint32_t>(rank + 1);
  std::erase_if(order, [&](size_t i) {
    return (selection.pid && lineage[i].identity.pid != *selection.pid) ||
           (selection.process_id && ids[i] != *selection.process_id);
  });

  const std::vector<const format::LimitsRecord*> limits = find_limits(lineage);
  std::vector<Process> processes;
  processes.reserve(order.size());
  for (const size_t i : order) {
    Process& process = processes.emplace_back();
    process.id = ids[i];
    if (lineage[i].parent) process.parent_id = ids[*lineage[i].parent];
    if (lineage[i].predecessor) process.replaces_id = ids[*lineage[i].predecessor];
    describe_process(lineage[i], lifetimes[i], run_start_ns, process);
    if (limits[i] != nullptr) describe_limits(*limits[i], process.figures);
  }
  return processes;
}

// A trace, linked. The lineage points into it, so it must stay where it is.
struct LinkedTrace {
  explicit LinkedTrace(Trace read) : trace(std::move(read)) {}

  const Trace trace;
  const std::vector<Descent> lineage = trace_lineage(trace);
  std::vector<Lifetime> lifetimes = find_lifetimes(trace, lineage);

  [[nodiscard]] std::pair<int32_t, uint64_t> key_of(size_t i) const {
    return {lineage[i].identity.pid, lifetimes[i].start_ns};
  }
};

Run describe_run(const LinkedTrace& linked, const std::string& path, const Selection& selection) {
  const auto& [trace, lineage, lifetimes] = linked;
  Run run;
  run.notes = trace_notes(trace);
  if (lineage.empty()) throw Error(path + ": holds no process: " + why_no_process(trace));

  uint64_t start_ns = UINT64_MAX;
  for (const Lifetime& lifetime : lifetimes) start_ns = std::min(start_ns, lifetime.start_ns);

  run.path = path;
  run.host = field_text(trace.header.host);
  run.start_unix_seconds = static_cast<double>(
      (Number(trace.header.start_unix_ns) + start_ns - trace.header.start_ns) / kNsPerSecond);
  run.processes = describe_processes(lineage, lifetimes, start_ns, selection);
  uint64_t end_ns = start_ns;
  for (const Lifetime& lifetime : lifetimes) end_ns = std::max(end_ns, lifetime.end_ns);
  if (auto folded = describe_folded(trace, start_ns, end_ns)) {
    folded->id = static_cast<uint32_t>(lineage.size() + 1);
    if (!selection.pid && selection.process_id.value_or(folded->id) == folded->id)
      run.processes.push_back(std::move(*folded));
  }
  if (run.processes.empty()) {
    throw Error(fmt::format("{}: has no {}; `statreport processes` lists what it has", path,
                            selection.pid ? fmt::format("pid {}", *selection.pid)
                                          : fmt::format("process {}", *selection.process_id)));
  }
  note_unscanned_processes(trace, run.processes);
  combine_processes(run);
  return run;
}

}  // namespace

Run load_run(const std::string& path, const Selection& selection) {
  const LinkedTrace first(read_trace_file(path));
  std::set<std::pair<int32_t, uint64_t>> gone;
  for (size_t i = 0; i < first.lifetimes.size(); i++) {
    if (first.lifetimes[i].end.kind == EndKind::unknown) gone.insert(first.key_of(i));
  }
  if (!first.trace.in_use || gone.empty()) return describe_run(first, path, selection);

  // A process may end between the reading and the look for it. A second reading has the ends of those, and
  // any that goes in the same way then was running a moment ago.
  LinkedTrace second(read_trace_file(path));
  for (size_t i = 0; i < second.lifetimes.size(); i++) {
    EndKind& kind = second.lifetimes[i].end.kind;
    if (kind == EndKind::unknown && !gone.contains(second.key_of(i))) kind = EndKind::running;
  }
  return describe_run(second, path, selection);
}

Run load_run(std::span<const std::byte> trace, const std::string& path, const Selection& selection) {
  return describe_run(LinkedTrace(parse_trace(trace, path)), path, selection);
}

}  // namespace libstat
