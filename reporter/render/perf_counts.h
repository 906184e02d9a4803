// What each of perf's events is in the model: for a whole run, an interval or a thread.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "reporter/model/run.h"

namespace libstat {

struct PerfEvent {
  std::string_view name;
  std::string_view unit;
  Figure figure;
  Number scale;  // from the figure's unit to the event's
  std::optional<Number> (*on_timeline)(const TimelinePoint&);
  bool is_peak = false;  // so its intervals do not add up
};

template <auto kMember>
std::optional<Number> timeline_value(const TimelinePoint& point) {
  return point.*kMember;
}

inline constexpr PerfEvent kPerfEvents[] = {
    {"task-clock", "msec", Figure::total_cpu_seconds, 1e3, timeline_value<&TimelinePoint::cpu_seconds>},
    {"context-switches", "", Figure::context_switches, 1, timeline_value<&TimelinePoint::context_switches>},
    {"cpu-migrations", "", Figure::cpu_migrations, 1, timeline_value<&TimelinePoint::cpu_migrations>},
    {"page-faults", "", Figure::page_faults, 1, timeline_value<&TimelinePoint::page_faults>},
    {"duration_time", "ns", Figure::total_wall_seconds, 1e9, timeline_value<&TimelinePoint::seconds>},
    {"user_time", "ns", Figure::user_seconds, 1e9, timeline_value<&TimelinePoint::user_seconds>},
    {"system_time", "ns", Figure::system_seconds, 1e9, timeline_value<&TimelinePoint::system_seconds>},
    {"allocated-bytes", "", Figure::allocated_bytes, 1, timeline_value<&TimelinePoint::allocated_bytes>},
    {"allocations", "", Figure::allocation_count, 1, timeline_value<&TimelinePoint::allocation_count>},
    {"max-live-bytes", "", Figure::max_live_bytes, 1, timeline_value<&TimelinePoint::max_live_bytes>, true},
    {"max-slop-bytes", "", Figure::max_slop_bytes, 1, timeline_value<&TimelinePoint::slop_bytes>, true},
    {"lock-contentions", "", Figure::lock_contended_count, 1,
     timeline_value<&TimelinePoint::contended_count>},
    {"spins", "", Figure::spin_count, 1, timeline_value<&TimelinePoint::spin_count>},
    {"yields", "", Figure::yield_count, 1, timeline_value<&TimelinePoint::yield_count>},
};

// The events of one stretch of time or one thread, in the units of their figures.
struct PerfCounts {
  std::string thread;
  double end_seconds = 0;
  double elapsed_seconds = 0;
  std::array<std::optional<Number>, std::size(kPerfEvents)> values;

  [[nodiscard]] Number cpu_seconds() const { return values[0].value_or(0); }
};

PerfCounts perf_totals(const Run& run);

// Each ends at a point of the timeline: the first that reaches the next multiple of `interval_seconds`.
std::vector<PerfCounts> perf_intervals(const Run& run, double interval_seconds);

std::vector<PerfCounts> perf_threads(const Run& run);

}  // namespace libstat
