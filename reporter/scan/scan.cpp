#include "reporter/scan/scan.h"

#include <fmt/core.h>

#include <map>

#include "reporter/error.h"
#include "reporter/model/notes.h"
#include "reporter/read/trace_file.h"
#include "reporter/scan/spare_memory.h"
#include "reporter/scan/unreachable.h"

namespace libstat::scan {
namespace {

// Returns why there is no result, or nothing.
std::string keep_outcome(ScannedTrace& trace, uint32_t process_id,
                         const std::function<void(RecordedScan&)>& work) {
  RecordedScan scan;
  scan.record.time_ns = monotonic_now_ns();
  try {
    work(scan);
  } catch (const Error& error) {
    scan.failure = error.what();
  } catch (const std::bad_alloc&) {
    scan.failure = "the scan ran out of memory; scan it while it is smaller";
  }
  trace.append(process_id, scan);
  return scan.failure;
}

void scan_paused(const Image& image, const ScannedTrace& trace, RecordedScan& scan) {
  const format::ProcessRecord& record = image.process;
  require_known_heap(record);
  const auto process =
      ProcessHandle::find({record.pid, record.pid_namespace, record.start_ticks, record.at_load.time_ns});
  if (!process) throw Error("it has just ended");
  Snapshot snapshot;
  snapshot.prepare(record.pid);
  std::vector<Mapping> mappings;
  scan.record.time_ns = monotonic_now_ns();
  while_paused(*process, [&](const StoppedProcess& stopped) {
    mappings = read_mappings(stopped.tid);
    snapshot.take(stopped, mappings, trace.id());
  });
  scan.record.pause_ns = monotonic_now_ns() - scan.record.time_ns;
  const std::optional<ImageRecords> present = trace.find_image(mappings, record.pid);
  if (!present || present->process.id != record.id)
    throw Error("it no longer writes to this trace; name the trace that it was started with, not a copy");
  count_unreachable(snapshot, *present, scan);
}

}  // namespace

void scan_exiting(const StoppedProcess& process, ScannedTrace& trace) {
  const std::vector<Mapping> mappings = read_mappings(process.tid);
  const auto own_pid = static_cast<int32_t>(ThreadStatus(process.tid).last_number("NStgid"));
  const std::optional<ImageRecords> image = trace.find_image(mappings, own_pid);
  if (!image) return;
  keep_outcome(trace, image->process.id, [&](RecordedScan& scan) {
    scan.record.flags = format::kScannedAtExit;
    require_known_heap(image->process);
    Snapshot snapshot;
    snapshot.take(process, mappings, trace.id());
    count_unreachable(snapshot, *image, scan);
  });
}

void scan_running(const Run& run) {
  std::map<int32_t, const Process*> running;
  for (const Process& process : run.processes) {
    if (process.end.kind == EndKind::running && process.observed && process.pid)
      running[*process.pid] = &process;
  }
  const Trace records = read_trace_file(run.path);
  if (running.empty() || !records.in_use) {
    throw Error(run.path +
                ": has no running process that can be seen from here; scan the original trace, inside the "
                "program's container, or use `statreport run --leaks` to scan at exit");
  }
  std::map<int32_t, const Image*> latest;
  for (const Image& image : records.images) {
    const Image*& known = latest[image.process.pid];
    if (known == nullptr || image.process.id > known->process.id) known = &image;
  }
  volunteer_for_oom_kill();
  ScannedTrace trace(run.path);
  std::vector<std::string> failures;
  for (const auto& [pid, process] : running) {
    const Image& image = *latest.at(pid);
    const std::string failure =
        keep_outcome(trace, image.process.id, [&](RecordedScan& scan) { scan_paused(image, trace, scan); });
    if (!failure.empty())
      failures.push_back(fmt::format("cannot scan {}: {}", process_name(*process), failure));
  }
  if (failures.size() == running.size()) throw Error(failures[0]);
}

}  // namespace libstat::scan
