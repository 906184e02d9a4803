#include "reporter/render/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "reporter/render/highlights.h"

namespace libstat {
namespace {

Json& place_of(std::string_view key, Json& object) {
  const size_t dot = key.find('.');
  Json& member = object[std::string(key.substr(0, dot))];
  return dot == std::string_view::npos ? member : place_of(key.substr(dot + 1), member);
}

// An object whose figures are filled in again for each process or thread: building thousands takes too long.
class FigureForm {
 public:
  // The form has the keys of `head`, the figures, and then the keys of `tail`. No other may be added.
  FigureForm(Json head, const Json& tail, bool (*is_wanted)(const FigureInfo&)) : json_(std::move(head)) {
    for (const FigureInfo& figure : kFigures) {
      if (is_wanted(figure)) place_of(figure.key, json_);
    }
    json_.update(tail);
    for (const FigureInfo& figure : kFigures) {
      if (is_wanted(figure)) slots_.emplace_back(&figure, &place_of(figure.key, json_));
    }
  }

  Json& fill(const Figures& figures) {
    for (const auto& [figure, slot] : slots_) *slot = figure_json(figure->unit, figures[figure->figure]);
    return json_;
  }

 private:
  Json json_;
  std::vector<std::pair<const FigureInfo*, Json*>> slots_;
};

bool is_any_figure(const FigureInfo& /*figure*/) {
  return true;
}

Json remarks_json(const Account& account) {
  return {{"notes", notes_json(account.notes)},
          {"verdict", finding_json(account.verdict)},
          {"advice", finding_json(account.advice)}};
}

// The text of `object`, whose last member is an empty array, with `append_item` writing that array's items.
template <class Items, class Append>
void append_with_items(std::string& text, const std::string& object, const Items& items,
                       const char* separator, const Append& append_item) {
  const size_t close = object.rfind(']');
  text.append(object, 0, close);
  for (const auto& item : items) {
    if (&item != &items.front()) text += ',';
    text += separator;
    append_item(item);
  }
  text.append(object, close);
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
  Json lock;
  if (const auto& waited = highlights.most_waited) {
    lock = {
        {"name", waited->name}, {"wait_seconds", waited->wait_seconds}, {"site", or_null(waited->waiter)}};
  }
  return {
      {"peak_process_id", highlights.peak_process != nullptr ? Json(highlights.peak_process->id) : Json()},
      {"peak_sites", sites},
      {"peak_sites_exact", highlights.peak_sites_exact},
      {"most_waited", lock}};
}

class ProcessWriter {
 public:
  void append_thread(const Process& process, const Thread& thread) {
    Json& json = thread_form_.fill(thread.figures);
    json.update(thread_head_json(process, thread));
    text += json_line(json);
  }

  // One process to a line.
  void append_processes(const Json& document, const Run& run) {
    append_with_items(text, json_text(document), run.processes, "\n    ", [&](const Process& process) {
      Json& json = process_form_.fill(process.figures);
      json.update(identity_json(process));
      json.update(remarks_json(process));
      append_with_items(text, json_line(json), process.threads, "",
                        [&](const Thread& thread) { append_thread(process, thread); });
    });
  }

  std::string text;

 private:
  static Json process_tail() {
    Json tail = remarks_json({});
    tail["threads"] = Json::array();
    return tail;
  }

  FigureForm process_form_{identity_json({}), process_tail(), is_any_figure};
  FigureForm thread_form_{thread_head_json({}, {}), Json::object(), is_thread_figure};
};

}  // namespace

bool is_thread_figure(const FigureInfo& figure) {
  using enum Figure;
  constexpr Figure kCounts[] = {allocated_bytes, allocation_count, freed_bytes,      free_count,
                                copied_bytes,    page_faults,      context_switches, cpu_migrations};
  return (figure.key.starts_with("sync.") && figure.unit != Unit::ratio) ||
         std::find(std::begin(kCounts), std::end(kCounts), figure.figure) != std::end(kCounts);
}

Json figure_json(Unit unit, const std::optional<Number>& value) {
  if (!value) return nullptr;
  if ((unit == Unit::bytes || unit == Unit::count) && std::abs(*value) < 0x1p63L) return std::llround(*value);
  return static_cast<double>(*value);
}

Json figures_json(const Figures& figures) {
  return FigureForm(Json::object(), Json::object(), is_any_figure).fill(figures);
}

Json notes_json(const std::vector<Note>& notes) {
  Json list = Json::array();
  for (const Note& note : notes)
    list.push_back({{"code", note.code}, {"message", note.message}, {"partial", note.partial}});
  return list;
}

Json finding_json(const std::optional<Finding>& finding) {
  return finding ? Json{{"code", finding->code}, {"message", finding->message}} : Json();
}

Json frame_json(const Frame& frame) {
  return {{"function", frame_name(frame)},
          {"file", or_null(frame.file)},
          {"line", or_null(frame.line)},
          {"module", or_null(frame.module)},
          {"inlined", frame.inlined}};
}

Json stack_json(const Stack& stack) {
  Json frames = Json::array();
  for (const Frame* frame : stack) frames.push_back(frame_json(*frame));
  return frames;
}

Json account_json(const Account& account) {
  Json json = figures_json(account.figures);
  json.update(remarks_json(account));
  return json;
}

std::string json_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string json_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string render_json(const Run& run, Symbolizer& symbolizer) {
  Json document{{"schema", kJsonSchema},
                {"host", run.host},
                {"start_unix_seconds", run.start_unix_seconds},
                {"run", account_json(run)}};
  document["highlights"] = highlights_json(find_highlights(run, symbolizer));
  document["processes"] = Json::array();
  ProcessWriter writer;
  writer.append_processes(document, run);
  return std::move(writer.text);
}

std::string render_processes_json(const Run& run) {
  ProcessWriter writer;
  writer.append_processes({{"processes", Json::array()}}, run);
  return std::move(writer.text);
}

std::string render_threads_json(const Run& run) {
  std::vector<std::pair<const Process*, const Thread*>> threads;
  for (const Process& process : run.processes) {
    for (const Thread& thread : process.threads) threads.emplace_back(&process, &thread);
  }
  ProcessWriter writer;
  append_with_items(writer.text, json_text({{"threads", Json::array()}}), threads, "\n    ",
                    [&](const auto& owned) { writer.append_thread(*owned.first, *owned.second); });
  return std::move(writer.text);
}

}  // namespace libstat
