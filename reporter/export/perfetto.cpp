#include <nlohmann/json.hpp>

#include "reporter/export/export.h"
#include "reporter/model/derived.h"
#include "reporter/render/json.h"
#include "reporter/render/labels.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

// Above any real pid: for the run as a whole, and for processes whose pid is unknown.
constexpr int64_t kFirstSpareId = int64_t{1} << 22;

constexpr double kMicrosecondsPerSecond = 1e6;

class EventWriter {
 public:
  EventWriter() {
    writer_.add_members({{"displayTimeUnit", "ms"}});
    writer_.start_list("traceEvents");
  }

  void add_name(const char* kind, int64_t pid, int64_t tid, const std::string& name) {
    writer_.add_item({{"ph", "M"}, {"name", kind}, {"pid", pid}, {"tid", tid}, {"args", {{"name", name}}}});
  }

  void add_slice(int64_t pid, int64_t tid, const std::string& name, double from_seconds, double to_seconds,
                 Json arguments) {
    writer_.add_item({{"ph", "X"},
                      {"name", name},
                      {"pid", pid},
                      {"tid", tid},
                      {"ts", from_seconds * kMicrosecondsPerSecond},
                      {"dur", std::max(to_seconds - from_seconds, 0.0) * kMicrosecondsPerSecond},
                      {"args", std::move(arguments)}});
  }

  // A counter keeps its value until the next event, so each interval's highest is set at its start.
  void add_counters(int64_t pid, const Account& account, double start_seconds, bool ended) {
    double seconds = start_seconds;
    Json heap;
    Json rss;
    for (const TimelinePoint& point : account.timeline) {
      if (const auto live = point.max_live_bytes ? point.max_live_bytes : point.live_bytes) {
        heap["live bytes"] = *live;
        add_counter(pid, "Heap", seconds, heap);
      }
      if (point.memory) {
        for (const MemoryPart& part : kMemoryParts) {
          if (const auto bytes = *point.memory.*part.bytes) rss[std::string(part.label)] = *bytes;
        }
        rss["other"] = figure_json(Unit::bytes, other_bytes(*point.memory));
        rss["total"] = point.memory->rss_bytes;
        add_counter(pid, "RSS", seconds, rss);
      }
      seconds = point.seconds;
    }
    if (!ended) return;
    for (Json& bytes : heap) bytes = 0;
    for (Json& bytes : rss) bytes = 0;
    add_counter(pid, "Heap", seconds, heap);
    add_counter(pid, "RSS", seconds, rss);
  }

  std::string finish() && { return std::move(writer_).finish(); }

 private:
  void add_counter(int64_t pid, const char* name, double seconds, const Json& values) {
    if (!values.empty())
      writer_.add_item({{"ph", "C"},
                        {"name", name},
                        {"pid", pid},
                        {"tid", pid},
                        {"ts", seconds * kMicrosecondsPerSecond},
                        {"args", values}});
  }

  JsonWriter writer_;
};

Json slice_figures(const Figures& figures) {
  Json json = Json::object();
  for (const Figure figure : {Figure::total_cpu_seconds, Figure::run_queue_seconds, Figure::lock_wait_seconds,
                              Figure::allocated_bytes, Figure::max_live_bytes, Figure::max_rss_bytes}) {
    if (figures[figure])
      json[std::string(info(figure).key)] = figure_json(info(figure).unit, figures[figure]);
  }
  return json;
}

void add_process_events(EventWriter& events, const Process& process) {
  const int64_t pid = process.pid ? *process.pid : kFirstSpareId + 1 + process.id;
  const std::string program = program_name(process.command);
  Json arguments = slice_figures(process.figures);
  arguments["command"] = command_text(process.command);
  arguments["end"] = end_text(process.end);
  events.add_name("process_name", pid, pid, program);
  events.add_slice(pid, pid, program, process.start_seconds, process.last_seen_seconds, std::move(arguments));
  for (const Thread& thread : process.threads) {
    if (!thread.tid) continue;
    events.add_name("thread_name", pid, *thread.tid, thread.name);
    // The main thread's track shows the program.
    if (*thread.tid == pid) continue;
    events.add_slice(pid, *thread.tid, thread.name, thread.start_seconds.value_or(process.start_seconds),
                     thread.end_seconds.value_or(process.last_seen_seconds), slice_figures(thread.figures));
  }
  const bool ended = process.end.kind == EndKind::exited || process.end.kind == EndKind::signalled;
  events.add_counters(pid, process, process.start_seconds, ended);
}

}  // namespace

std::string export_perfetto(const Run& run) {
  EventWriter events;
  if (run.processes.size() > 1) {
    events.add_name("process_name", kFirstSpareId, kFirstSpareId, "All processes");
    events.add_counters(kFirstSpareId, run, run.processes.front().start_seconds, false);
  }
  for (const Process& process : run.processes) add_process_events(events, process);
  return std::move(events).finish();
}

}  // namespace libstat
