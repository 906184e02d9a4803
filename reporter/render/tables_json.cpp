#include <nlohmann/json.hpp>

#include "reporter/model/derived.h"
#include "reporter/model/sync.h"
#include "reporter/render/json.h"
#include "reporter/render/remarks.h"
#include "reporter/render/tables.h"
#include "reporter/symbols/locks.h"
#include "reporter/symbols/mappings.h"

namespace libstat {
namespace {

Json memory_point_json(const MemoryPoint& point) {
  Json json{{"at_seconds", point.seconds}, {"rss_bytes", point.rss_bytes}};
  for (const MemoryPart& part : kMemoryParts) json[std::string(part.key)] = or_null(point.*part.bytes);
  json["other_bytes"] =
      figure_json(Unit::bytes, has_parts(point) ? Observed(other_bytes(point)) : std::nullopt);
  json["untouched_bytes"] = or_null(point.untouched_bytes);
  return json;
}

Json timeline_point_json(const TimelinePoint& point) {
  Json json{{"seconds", point.seconds},
            {"live_bytes", or_null(point.live_bytes)},
            {"slop_bytes", or_null(point.slop_bytes)},
            {"min_live_bytes", or_null(point.min_live_bytes)},
            {"mean_live_bytes", or_null(point.mean_live_bytes)},
            {"max_live_bytes", or_null(point.max_live_bytes)},
            {"rss_bytes", point.memory ? Json(point.memory->rss_bytes) : Json()}};
  for (const auto& total : kRunningCounts) json[total.key] = or_null(point.*total.value);
  for (const auto& total : kRunningTimes) json[total.key] = or_null(point.*total.value);
  return json;
}

Json locks_json(const std::vector<RankedLock>& locks, Symbolizer& symbolizer, size_t limit) {
  Json list = Json::array();
  for (const RankedLock& ranked : locks) {
    if (list.size() == limit) break;
    const Lock& lock = *ranked.lock;
    list.push_back({{"name", lock_name(ranked, symbolizer)},
                    {"kind", sync_figures(lock.kind).name},
                    {"address", or_null(lock.address)},
                    {"process_id", ranked.process->id},
                    {"pid", or_null(ranked.process->pid)},
                    {"wait_count", lock.wait_count},
                    {"wait_seconds", lock.wait_seconds},
                    {"max_wait_seconds", lock.max_wait_seconds},
                    {"stack", stack_json(symbolizer.stack(ranked.process->stacks, lock.stack))}});
  }
  return list;
}

}  // namespace

std::string render_sizes_json(const Run& run) {
  Json classes = run.figures[Figure::allocated_bytes] ? Json::array() : Json();
  for (const SizeClass& sizes : run.sizes) {
    classes.push_back({{"min_bytes", sizes.min_bytes},
                       {"max_bytes", or_null(sizes.max_bytes)},
                       {"allocation_count", sizes.allocation_count},
                       {"allocated_bytes", sizes.allocated_bytes}});
  }
  return json_text({{"sizes", classes}, {"notes", notes_json(run.notes)}});
}

std::string render_timeline_json(const Run& run) {
  Json points = Json::array();
  for (const TimelinePoint& point : run.timeline) points.push_back(timeline_point_json(point));
  return json_text({{"timeline", points}, {"notes", notes_json(run.notes)}});
}

std::string render_locks_json(const Run& run, Symbolizer& symbolizer, size_t limit) {
  const auto [contended, idle] = rank_locks(run);
  return json_text({{"locks", locks_json(contended, symbolizer, limit)},
                    {"idle_waits", locks_json(idle, symbolizer, limit)},
                    {"notes", notes_json(notes_with_symbols(run.notes, symbolizer))}});
}

std::string render_memory_json(const Run& run, Symbolizer& symbolizer, size_t limit) {
  Json document = figures_json(run.figures)["memory"];
  Json& points = document["timeline"] = Json::array();
  for (const TimelinePoint& point : run.timeline) {
    if (point.memory) points.push_back(memory_point_json(*point.memory));
  }
  Json& mappings = document["mappings"] = Json::array();
  for (const RankedMapping& mapping : rank_mappings(run, symbolizer)) {
    if (mappings.size() == limit) break;
    mappings.push_back({{"process_id", mapping.process->id},
                        {"pid", or_null(mapping.process->pid)},
                        {"resident_bytes", mapping.resident_bytes},
                        {"mapped_bytes", mapping.mapped_bytes},
                        {"total_bytes", mapping.total_bytes},
                        {"call_count", mapping.call_count},
                        {"stack", stack_json(symbolizer.stack(mapping.process->stacks, mapping.stack))}});
  }
  document["advice"] = finding_json(run.advice);
  document["notes"] = notes_json(notes_with_symbols(run.notes, symbolizer));
  return json_text(document);
}

}  // namespace libstat
