// The rules for figures that follow from other figures.
#pragma once

#include <span>

#include "reporter/model/arithmetic.h"
#include "reporter/model/run.h"

namespace libstat {

// Adds or raises one figure of the whole, as its declaration says. A recomputed one is left alone.
void combine_figure(Figure figure, Figures& whole, const Figures& part);

// Average pauses, the allocation rate and productivity.
void derive_ratios(Figures& figures);

// Over the threads of all the processes. One that called exec counts once.
Observed work_balance_of(std::span<const Process> processes);

// The parts are those of `point`, and "other" is what they leave.
void set_breakdown(const MemoryPoint& point, Figures& figures);

// RSS less the parts that are known. It may be negative.
Number other_bytes(const MemoryPoint& point);

// The parts that add up to RSS with "other".
struct MemoryPart {
  std::string_view key;  // in JSON
  std::string_view label;
  Figure figure;
  std::optional<uint64_t> MemoryPoint::*bytes;
};

inline constexpr MemoryPart kMemoryParts[] = {
    {"live_bytes", "live", Figure::breakdown_live_bytes, &MemoryPoint::live_bytes},
    {"slop_bytes", "slop", Figure::breakdown_slop_bytes, &MemoryPoint::slop_bytes},
    {"retained_bytes", "freed but kept", Figure::breakdown_retained_bytes, &MemoryPoint::retained_bytes},
    {"mapped_bytes", "mapped", Figure::breakdown_mapped_bytes, &MemoryPoint::mapped_bytes},
    {"stack_bytes", "stacks", Figure::breakdown_stack_bytes, &MemoryPoint::stack_bytes},
    {"file_bytes", "files", Figure::breakdown_file_bytes, &MemoryPoint::file_bytes},
    {"profiler_bytes", "profiler", Figure::breakdown_profiler_bytes, &MemoryPoint::profiler_bytes},
};

// False where only the RSS is known.
bool has_parts(const MemoryPoint& point);

// The totals that a timeline carries, and the figure that each ends at.
template <class Value>
struct RunningTotal {
  const char* key;  // in JSON
  Figure figure;
  std::optional<Value> TimelinePoint::*value;
};

inline constexpr RunningTotal<uint64_t> kRunningCounts[] = {
    {"allocated_bytes", Figure::allocated_bytes, &TimelinePoint::allocated_bytes},
    {"allocation_count", Figure::allocation_count, &TimelinePoint::allocation_count},
    {"copied_bytes", Figure::copied_bytes, &TimelinePoint::copied_bytes},
    {"page_faults", Figure::page_faults, &TimelinePoint::page_faults},
    {"context_switches", Figure::context_switches, &TimelinePoint::context_switches},
    {"cpu_migrations", Figure::cpu_migrations, &TimelinePoint::cpu_migrations},
    {"contended_count", Figure::lock_contended_count, &TimelinePoint::contended_count},
    {"spin_count", Figure::spin_count, &TimelinePoint::spin_count},
    {"yield_count", Figure::yield_count, &TimelinePoint::yield_count},
};

inline constexpr RunningTotal<double> kRunningTimes[] = {
    {"cpu_seconds", Figure::total_cpu_seconds, &TimelinePoint::cpu_seconds},
    {"user_seconds", Figure::user_seconds, &TimelinePoint::user_seconds},
    {"system_seconds", Figure::system_seconds, &TimelinePoint::system_seconds},
    {"allocator_cpu_seconds", Figure::allocator_cpu_seconds, &TimelinePoint::allocator_cpu_seconds},
    {"allocator_wall_seconds", Figure::allocator_wall_seconds, &TimelinePoint::allocator_wall_seconds},
};

// Puts a peak that no point of the timeline holds into the interval in which it was seen.
void show_peak(Account& account);

// Makes each total of the timeline rise to its figure and never fall, and finds the average residency.
void settle_timeline(Account& account, double start_seconds);

}  // namespace libstat
