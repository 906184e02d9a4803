#include "reporter/render/run_json.h"

#include <nlohmann/json.hpp>

#include "reporter/render/highlights.h"
#include "reporter/render/schema.h"

namespace libstat {
namespace {

bool is_thread_figure(const FigureInfo& figure) {
  using enum Figure;
  constexpr Figure kCounts[] = {allocated_bytes, allocation_count, freed_bytes,      free_count,
                                copied_bytes,    page_faults,      context_switches, cpu_migrations};
  return (figure.key.starts_with("sync.") && figure.unit != Unit::ratio) ||
         std::find(std::begin(kCounts), std::end(kCounts), figure.figure) != std::end(kCounts);
}

Json identity_json(const Process& process) {
  return {{"id", process.id},
          {"parent_id", or_null(process.parent_id)},
          {"replaces_id", or_null(process.replaces_id)},
          {"pid", or_null(process.pid)},
          {"command", process.command},
          {"allocator", or_null(process.allocator)},
          {"libc_version", process.libc_version.empty() ? Json() : Json(process.libc_version)},
          {"observed", process.observed},
          {"process_count", process.process_count},
          {"failed_count", process.is_folded ? Json(process.failed_count) : Json()},
          {"start_seconds", process.start_seconds},
          {"last_seen_seconds", process.last_seen_seconds},
          {"end",
           {{"kind", kEndKindNames[static_cast<size_t>(process.end.kind)]},
            {"status", or_null(process.end.status)},
            {"signal", or_null(process.end.signal)}}}};
}

Json thread_head_json(const Process& process, const Thread& thread) {
  return {{"process_id", process.id},
          {"pid", or_null(process.pid)},
          {"tid", or_null(thread.tid)},
          {"name", thread.name},
          {"thread_count", thread.thread_count},
          {"start_seconds", or_null(thread.start_seconds)},
          {"end_seconds", or_null(thread.end_seconds)},
          {"cpu_seconds", figure_json(Unit::seconds, thread.figures[Figure::total_cpu_seconds])},
          {"run_queue_seconds", figure_json(Unit::seconds, thread.figures[Figure::run_queue_seconds])}};
}

Json highlights_json(const Highlights& highlights) {
  Json sites = Json::array();
  for (const PeakSite& site : highlights.peak_sites) {
    sites.push_back({{"site", site.label},
                     {"share", site.share},
                     {"share_error", site.share_error},
                     {"live_at_peak_bytes", site.bytes}});
  }
  Json growing;
  if (const auto& fastest = highlights.growing)
    growing = {{"site", fastest->label}, {"bytes_per_second", fastest->bytes_per_second}};
  Json lock;
  if (const auto& waited = highlights.most_waited) {
    lock = {{"name", waited->name},
            {"wait_seconds", waited->wait_seconds},
            {"site", or_null(waited->waiter)},
            {"holder", or_null(waited->holder)},
            {"holder_share", waited->holder ? Json(waited->holder_share) : Json()}};
  }
  Json deadlock;
  if (const auto& sum = highlights.deadlock)
    deadlock = {{"thread_count", sum->thread_count}, {"seconds", or_null(sum->seconds)}};
  return {
      {"peak_process_id", highlights.peak_process != nullptr ? Json(highlights.peak_process->id) : Json()},
      {"peak_sites", sites},
      {"peak_sites_exact", highlights.peak_sites_exact},
      {"growing", growing},
      {"most_waited", lock},
      {"deadlock", deadlock}};
}

class ThreadJson {
 public:
  // Valid until the next call.
  const Json& of(const Process& process, const Thread& thread) {
    Json& json = figures_.fill(thread.figures);
    json.update(thread_head_json(process, thread));
    return json;
  }

 private:
  FiguresJson figures_{thread_head_json({}, {}), Json::object(), is_thread_figure};
};

Json thread_schema() {
  Json schema =
      schema_object({{"process_id", schema_value("integer", "The id of its process")},
                     {"pid", schema_value("integer?", "The pid of its process")},
                     {"tid", schema_value("integer?", "Null for the entry that sums folded threads")},
                     {"name", schema_value("string", "Its name when last seen")},
                     {"thread_count", schema_value("integer", "The threads that this entry stands for")},
                     {"start_seconds", schema_value("number?", "When it began")},
                     {"end_seconds", schema_value("number?", "When it ended")},
                     {"cpu_seconds", schema_value("number?", "Its CPU time")},
                     {"run_queue_seconds", schema_value("number?", "Time that it waited for a CPU")}});
  for (const FigureInfo& figure : kFigures) {
    if (is_thread_figure(figure)) add_figure_property(schema, figure);
  }
  return schema;
}

Json process_schema() {
  Json schema = schema_object(
      {{"id", schema_value("integer", "Names this program image within the run")},
       {"parent_id", schema_value("integer?", "The image that started it")},
       {"replaces_id", schema_value("integer?", "The image of the same pid that called exec")},
       {"pid", schema_value("integer?", "Null for a shell that was not recorded, and for folded processes")},
       {"command", schema_array({{"type", "string"}}, "The program and its arguments")},
       {"allocator", schema_value("string?", "glibc, mimalloc, jemalloc, tcmalloc or a library's file name")},
       {"libc_version", schema_value("string?", "The version of its glibc, or musl")},
       {"observed", schema_value("boolean", "Whether the shim ran in it")},
       {"process_count",
        schema_value("integer", "1, except in the last entry if ended processes were folded into it")},
       {"failed_count", schema_value("integer?", "Those folded that did not exit with 0")},
       {"start_seconds", schema_value("number", "When it began")},
       {"last_seen_seconds", schema_value("number", "When it was last known to be alive")},
       {"end", schema_object({{"kind", {{"enum", kEndKindNames}}},
                              {"status", schema_value("integer?", "What it exited with")},
                              {"signal", schema_value("integer?", "The signal that killed it")}})},
       {"threads", schema_array(schema_reference("thread"), "In start order")}});
  schema["allOf"] = Json::array({schema_reference("figures")});
  return schema;
}

Json highlights_schema() {
  const Json site =
      schema_object({{"site", schema_value("string", "The function and its place")},
                     {"share", schema_value("number", "Its share of the peak")},
                     {"share_error", schema_value("number", "Half the width of that share's 95% interval")},
                     {"live_at_peak_bytes", schema_value("number", "What it held")}});
  const Json growing =
      schema_object({{"site", schema_value("string", "The function and its place")},
                     {"bytes_per_second", schema_value("number", "How fast its live bytes rise")}},
                    schema_value("object?", "The first site of `statreport leaks`"));
  const Json lock =
      schema_object({{"name", schema_value("string", "Its symbol or its address")},
                     {"wait_seconds", schema_value("number", "Time that threads waited for it")},
                     {"site", schema_value("string?", "Where they waited")},
                     {"holder", schema_value("string?", "The code that held it for most of that")},
                     {"holder_share", schema_value("number?", "The share of the wait that it caused")}},
                    schema_value("object?", "The lock that was waited for longest"));
  const Json deadlock =
      schema_object({{"thread_count", schema_value("integer", "Threads in any deadlock")},
                     {"seconds", schema_value("number?", "How long the oldest has lasted")}},
                    schema_value("object?", "Null if there is none"));
  return schema_object(
      {{"peak_process_id", schema_value("integer?", "Set if the sites are those at this process's own peak")},
       {"peak_sites", schema_array(site, "The largest sites at the peak")},
       {"peak_sites_exact", schema_value("boolean", "Whether every allocation was sampled")},
       {"growing", growing},
       {"most_waited", lock},
       {"deadlock", deadlock}});
}

}  // namespace

void add_processes(JsonWriter& writer, const Run& run) {
  Json tail = remarks_json({});
  tail["threads"] = nullptr;
  FiguresJson figures(identity_json({}), tail);
  ThreadJson thread_json;
  writer.start_list("processes");
  for (const Process& process : run.processes) {
    Json& json = figures.fill(process.figures);
    json.update(identity_json(process));
    json.update(remarks_json(process));
    Json& threads = json["threads"] = Json::array();
    for (const Thread& thread : process.threads) threads.push_back(thread_json.of(process, thread));
    writer.add_item(json);
  }
}

void add_threads(JsonWriter& writer, const Run& run) {
  ThreadJson thread_json;
  writer.start_list("threads");
  for (const Process& process : run.processes) {
    for (const Thread& thread : process.threads) writer.add_item(thread_json.of(process, thread));
  }
}

std::string render_json(const Run& run, Symbolizer& symbolizer) {
  JsonWriter writer;
  writer.add_members({{"schema", kJsonSchema},
                      {"host", run.host},
                      {"start_unix_seconds", run.start_unix_seconds},
                      {"run", account_json(run)},
                      {"highlights", highlights_json(find_highlights(run, symbolizer))}});
  add_processes(writer, run);
  return std::move(writer).finish();
}

Json run_schema() {
  Json schema = schema_object(
      {{"schema", {{"const", kJsonSchema}}},
       {"host", schema_value("string", "The machine that recorded the trace")},
       {"start_unix_seconds", schema_value("number", "When the run began; other times count from here")},
       {"run", schema_reference("figures")},
       {"highlights", highlights_schema()},
       {"processes",
        schema_array(schema_reference("process"), "One entry per program image, in start order")}},
      {{"$schema", "http://json-schema.org/draft-07/schema#"},
       {"title", "statreport --json"},
       {"description",
        "One run. Numbers are bytes, seconds and counts; a figure that was not observed is null."},
       {"type", "object"}});
  schema["definitions"] = shared_schemas();
  schema["definitions"].update({{"process", process_schema()}, {"thread", thread_schema()}});
  return schema;
}

}  // namespace libstat
