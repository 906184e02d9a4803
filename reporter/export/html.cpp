// The page's data. Its script, in page/, draws it.
#include <fmt/chrono.h>

#include <nlohmann/json.hpp>

#include "reporter/export/export.h"
#include "reporter/export/flame.h"
#include "reporter/export/page_tables.h"
#include "reporter/model/derived.h"
#include "reporter/render/labels.h"
#include "reporter/render/remarks.h"
#include "reporter/render/site_notes.h"
#include "reporter/render/summary.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"
#include "reporter/version.h"

extern "C" const char libstat_page[];

namespace libstat {
namespace {

Json page_facts(const Run& run) {
  const Process& first = run.processes.front();
  Json facts = Json::array();
  if (first.pid) facts.push_back(fmt::format("pid {} on {}", *first.pid, printable(run.host)));
  if (run.pid_count() == 1) {
    const Process& last = run.last_main_image();
    if (last.allocator) facts.push_back(printable(*last.allocator));
    facts.push_back(end_text(last.end));
  } else {
    facts.push_back(counted(run.pid_count(), "process", "processes"));
  }
  facts.push_back(fmt::format("started {:%Y-%m-%d %H:%M:%S} UTC",
                              fmt::gmtime(static_cast<std::time_t>(run.start_unix_seconds))));
  return facts;
}

Json page_tiles(const Figures& figures) {
  const auto text = [&](Figure figure) { return figure_text(info(figure).unit, figures[figure]); };
  Json tiles = Json::array();
  const auto add = [&](const char* title, Figure figure, Figure detail, const char* detail_format) {
    const std::string below = !figures[figure]   ? "not observed"
                              : !figures[detail] ? ""
                                                 : fmt::format(fmt::runtime(detail_format), text(detail));
    tiles.push_back({title, text(figure), below});
  };
  add("Peak heap", Figure::max_live_bytes, Figure::average_live_bytes, "{} on average");
  add("Peak RSS", Figure::max_rss_bytes, Figure::breakdown_retained_bytes, "{} freed but kept");
  add("Allocated", Figure::allocated_bytes, Figure::allocation_count, "in {} calls");
  add("Elapsed", Figure::total_wall_seconds, Figure::total_cpu_seconds, "{} of CPU");
  add("Productivity", Figure::productivity_cpu, Figure::allocator_cpu_seconds, "about {} allocating");
  add("Lock wait", Figure::lock_wait_seconds, Figure::lock_contended_count, "{} contended");
  return tiles;
}

Json page_rss(const Run& run) {
  Json points = Json::array();
  for (const TimelinePoint& point : run.timeline) {
    if (!point.memory) continue;
    const MemoryPoint& memory = *point.memory;
    Json row{{"seconds", memory.seconds},
             {"rss", memory.rss_bytes},
             {"other_bytes", figure_json(Unit::bytes, other_bytes(memory))}};
    for (const MemoryPart& part : kMemoryParts) row[std::string(part.key)] = or_null(memory.*part.bytes);
    points.push_back(std::move(row));
  }
  return points;
}

Json page_heap(const Run& run) {
  // Before a long pause the line drops to the live bytes. A slope from a spike would look like a slow
  // release.
  constexpr double kLongPauseShare = 0.02;
  const Number long_pause_seconds = kLongPauseShare * run.figures[Figure::total_wall_seconds].value_or(0);
  const auto peak_seconds = static_cast<double>(run.figures[Figure::max_live_at_seconds].value_or(0));
  Json points = Json::array();
  const auto add = [&](double seconds, uint64_t bytes) {
    points.push_back({{"seconds", seconds}, {"heap", bytes}});
  };
  for (size_t i = 0; i < run.timeline.size(); i++) {
    const TimelinePoint& point = run.timeline[i];
    if (!point.live_bytes) continue;
    const bool holds_peak =
        peak_seconds <= point.seconds && (i == 0 || peak_seconds > run.timeline[i - 1].seconds);
    const bool before_pause =
        i + 1 == run.timeline.size() || run.timeline[i + 1].seconds - point.seconds > long_pause_seconds;
    add(holds_peak ? peak_seconds : point.seconds, point.max_live_bytes.value_or(*point.live_bytes));
    if (holds_peak || before_pause) add(point.seconds, *point.live_bytes);
  }
  return points;
}

Json flame_view(const Profile& profile, const FlameTree& tree, Weight weight) {
  Json nodes = Json::array();
  Json values = Json::array();
  for (size_t i = 0; i < profile.samples.size(); i++) {
    if (const uint64_t value = weight_of(profile.samples[i], weight); value > 0) {
      nodes.push_back(tree.leaves[i]);
      values.push_back(value);
    }
  }
  return {{"title", weight ? info(*weight).title : "Lock wait"},
          {"unit", weight ? "bytes" : "nanoseconds"},
          {"empty", weight ? "No sampled block counts here." : "No contended lock was seen."},
          {"caption", weight ? "" : "All the wait for a lock is put on the stack of one long waiter."},
          {"nodes", std::move(nodes)},
          {"values", std::move(values)}};
}

Json heap_view(const Run& run, const Profile& profile, const FlameTree& tree, Measure measure,
               Symbolizer& symbolizer) {
  Json view = flame_view(profile, tree, measure);
  if (const auto reason = why_no_sites(run)) {
    view["empty"] = "There are " + *reason + ".";
    return view;
  }
  const SiteRanking ranking = rank_sites(run, symbolizer, {.measure = measure});
  std::string caption = site_coverage_text(ranking);
  for (const Note& note : site_notes(run, ranking)) caption += " Note: " + printable(note.message) + ".";
  view["caption"] = caption;
  view["sites"] = page_site_table(run, symbolizer, ranking);
  return view;
}

Json page_flame(const Run& run, const Profile& profile, Symbolizer& symbolizer) {
  const FlameTree tree = flame_tree(profile);
  Json functions = Json::array();
  for (const Frame* frame : tree.functions) {
    const std::string name = frame != nullptr ? printable(frame_name(*frame)) : "all";
    constexpr size_t kLongName = 60;
    functions.push_back({{"name", name},
                         {"shortName", name.size() > kLongName ? without_template_arguments(name) : name},
                         {"file", frame != nullptr ? printable(frame->file.value_or("")) : ""},
                         {"module", frame != nullptr ? printable(frame->module.value_or("")) : ""}});
  }
  Json views = Json::array();
  for (const Measure measure : {Measure::peak, Measure::end, Measure::allocated}) {
    views.push_back(heap_view(run, profile, tree, measure, symbolizer));
  }
  views.push_back(flame_view(profile, tree, std::nullopt));
  return {{"functions", std::move(functions)},
          {"parents", tree.parents},
          {"functionOf", tree.function_of},
          {"views", std::move(views)}};
}

}  // namespace

std::string export_html(const Run& run, const Profile& profile, Symbolizer& symbolizer) {
  const std::vector<std::string>& command = run.processes.front().command;
  Json data{
      {"program", printable(program_name(command))},
      {"command", command_text(command)},
      {"facts", page_facts(run)},
      {"tiles", page_tiles(run.figures)},
      {"rss", page_rss(run)},
      {"heap", page_heap(run)},
      {"summary", render_summary(run, symbolizer)},
      {"footer", fmt::format("Made from {} by statreport {}", printable(base_name(run.path)), kVersion)}};
  data["flame"] = page_flame(run, profile, symbolizer);
  data["tables"] = page_tables(run, symbolizer);
  data["notes"] = Json::array();
  for (const auto& finding : {run.verdict, run.advice}) {
    if (finding) data["notes"].push_back(printable(finding->message));
  }
  for (const Note& note : notes_with_symbols(run.notes, symbolizer))
    data["notes"].push_back(printable(note.message));

  constexpr std::string_view kSlot = "@data@";
  const std::string_view page = libstat_page;
  std::string html(page.substr(0, page.find(kSlot)));
  // Without "<", nothing in the data can end its script element.
  for (const char byte : json_line(data)) html += byte == '<' ? "\\u003c" : std::string_view(&byte, 1);
  html += page.substr(page.find(kSlot) + kSlot.size());
  return html;
}

}  // namespace libstat
