#include "reporter/model/scans.h"

#include <algorithm>

#include "reporter/model/notes.h"

namespace libstat {
namespace {

constexpr char kNotScanned[] = "not_scanned";

Note about_unreachable(const char* code, const Process& process, const std::string& message) {
  return {code, process_name(process) + " " + message, {std::string(info(Figure::unreachable_bytes).key)}};
}

// Scans are appended, so they are in order.
const RecordedScan* latest_result(const Image& image) {
  const auto found = std::find_if(image.scans.rbegin(), image.scans.rend(),
                                  [](const RecordedScan& scan) { return scan.failure.empty(); });
  return found == image.scans.rend() ? nullptr : &*found;
}

}  // namespace

void describe_scan(const Evidence& evidence, const StackIndex& index, Process& process) {
  const RecordedScan* scan = latest_result(evidence.image);
  if (scan == nullptr) return;
  const format::ScanRecord& record = scan->record;
  process.figures[Figure::unreachable_bytes] = record.unreachable_bytes;
  Unreachable& unreachable = process.stacks.unreachable.emplace();
  unreachable.block_count = record.unreachable_block_count;
  unreachable.seconds = evidence.seconds_at(record.time_ns);
  if ((record.flags & format::kScannedAtExit) == 0)
    unreachable.pause_seconds = ns_to_seconds(record.pause_ns);
  for (const format::ScanSite& found : scan->sites) {
    HeapSite& site = unreachable.sites.emplace_back();
    site.stack = index.stack(found.frame_id);
    site.sample_count = found.sample_count;
    site.live_at_end_bytes = {found.bytes.value, std::max(0.0, found.bytes.variance)};
    site.live_at_end_count = {found.block_count.value, std::max(0.0, found.block_count.variance)};
  }
}

std::optional<Note> scan_note(const Process& process, const Image& image) {
  if (image.scans.empty()) return std::nullopt;
  const RecordedScan& latest = image.scans.back();
  if (!latest.failure.empty())
    return about_unreachable(kNotScanned, process, "could not be scanned for leaks: " + latest.failure);
  if ((latest.record.flags & format::kScanWasCautious) != 0) {
    return about_unreachable(
        "scan_cautious", process,
        "has blocks that the shim did not see, so the scan took free memory for a root, and "
        "may have missed leaks");
  }
  if ((latest.record.flags & format::kScannedAtExit) != 0 || process.end.kind == EndKind::running)
    return std::nullopt;
  return about_unreachable("scanned_before_end", process,
                           "was scanned for leaks before it ended; `statreport run --leaks` scans at exit");
}

void note_unscanned_processes(const Trace& trace, std::vector<Process>& processes) {
  const bool scans_at_exit = (trace.header.flags & format::kScanAtExit) != 0;
  if (!scans_at_exit &&
      std::ranges::all_of(trace.images, [](const Image& image) { return image.scans.empty(); }))
    return;
  for (Process& process : processes) {
    // A heap that was not observed has a note of its own.
    if (!process.figures[Figure::allocated_bytes] || process.figures[Figure::unreachable_bytes] ||
        process.end.kind == EndKind::replaced ||
        std::ranges::count(process.notes, kNotScanned, &Note::code) != 0) {
      continue;
    }
    if (process.end.kind == EndKind::running) {
      process.notes.push_back(
          about_unreachable(kNotScanned, process,
                            scans_at_exit ? "is still running, and will be scanned for leaks when it exits"
                                          : "has not been scanned for leaks; try `statreport leaks --scan`"));
    } else if (scans_at_exit) {
      process.notes.push_back(about_unreachable(
          kNotScanned, process,
          "was not scanned for leaks: it or the scanner died of SIGKILL, it runs under a sanitizer, or only "
          "root may read its memory"));
    }
  }
}

}  // namespace libstat
