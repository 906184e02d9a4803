// Every figure, declared once. The summary, JSON, its schema, `compare` and `check` all work from this list.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

#include "reporter/units.h"

namespace libstat {

// How a run's figure follows from those of its processes.
enum class Combine { sum, max, recomputed };

// clang-format off
#define LIBSTAT_CALL_FIGURES(X, size, blocks) \
  X(size##_call_count, "heap." #size ".call_count", count, sum, "Allocator calls on " blocks) \
  X(size##_cpu_seconds, "heap." #size ".cpu_seconds", seconds, sum, "Estimated CPU time of calls on " blocks) \
  X(size##_wall_seconds, "heap." #size ".wall_seconds", seconds, recomputed, "Estimated elapsed time of calls on " blocks) \
  X(size##_average_pause_seconds, "heap." #size ".average_pause_seconds", seconds, recomputed, "Mean length of a call on " blocks) \
  X(size##_max_pause_seconds, "heap." #size ".max_pause_seconds", seconds, max, "Longest timed call on " blocks)

#define LIBSTAT_PHASE_FIGURES(X, phase, what) \
  X(phase##_cpu_seconds, "time." #phase ".cpu_seconds", seconds, sum, "CPU time " what) \
  X(phase##_wall_seconds, "time." #phase ".wall_seconds", seconds, recomputed, "Elapsed time " what)

#define LIBSTAT_SYNC_FIGURES(X, kind, what) \
  X(kind##_count, "sync." #kind ".count", count, sum, "Completed acquisitions or waits on " what) \
  X(kind##_contended_count, "sync." #kind ".contended_count", count, sum, "Acquisitions whose first try failed, on " what) \
  X(kind##_wait_seconds, "sync." #kind ".wait_seconds", seconds, sum, "Time that threads waited on " what) \
  X(kind##_max_wait_seconds, "sync." #kind ".max_wait_seconds", seconds, max, "Longest wait on " what) \
  X(kind##_spin_count, "sync." #kind ".spin_count", count, sum, "Failed tries on " what)

// X(name, JSON key, unit, how it combines, meaning)
#define LIBSTAT_FIGURES(X) \
  X(allocated_bytes, "heap.allocated_bytes", bytes, sum, "Bytes requested by successful allocations") \
  X(allocation_count, "heap.allocation_count", count, sum, "Successful allocations") \
  X(freed_bytes, "heap.freed_bytes", bytes, sum, "Requested bytes of the blocks freed") \
  X(free_count, "heap.free_count", count, sum, "Blocks freed") \
  X(copied_bytes, "heap.copied_bytes", bytes, sum, "Bytes copied by reallocs that moved their block") \
  X(inherited_bytes, "heap.inherited_bytes", bytes, recomputed, "Live bytes taken over from the parent at a fork") \
  X(max_live_bytes, "heap.max_live_bytes", bytes, recomputed, "Peak of requested bytes not yet freed") \
  X(max_live_error_bytes, "heap.max_live_error_bytes", bytes, recomputed, "The most that the peak can be off by") \
  X(max_live_at_seconds, "heap.max_live_at_seconds", seconds, recomputed, "When the peak was seen") \
  X(average_live_bytes, "heap.average_live_bytes", bytes, recomputed, "Mean live bytes over elapsed time") \
  X(residency_sample_count, "heap.residency_sample_count", count, sum, "Samples of the live bytes") \
  X(end_live_bytes, "heap.end_live_bytes", bytes, recomputed, "Live bytes when last seen") \
  X(unreachable_bytes, "heap.unreachable_bytes", bytes, sum, "Live bytes that nothing points to, if a scan was made") \
  X(max_slop_bytes, "heap.max_slop_bytes", bytes, recomputed, "Highest usable less requested bytes of live blocks") \
  LIBSTAT_CALL_FIGURES(X, small, "blocks under 128 KiB") \
  LIBSTAT_CALL_FIGURES(X, large, "blocks of 128 KiB or more") \
  X(large_max_live_bytes, "heap.large.max_live_bytes", bytes, max, "Peak live bytes in blocks of 128 KiB or more") \
  X(max_rss_bytes, "memory.max_rss_bytes", bytes, recomputed, "Peak resident memory; in a tree, a shared page counts once") \
  X(largest_process_rss_bytes, "memory.largest_process_rss_bytes", bytes, max, "Highest peak resident memory of one process") \
  X(memory_limit_bytes, "memory.limit_bytes", bytes, max, "The memory limit of its cgroup; null if there is none") \
  X(breakdown_at_seconds, "memory.breakdown.at_seconds", seconds, recomputed, "When the sample with the highest RSS was taken") \
  X(breakdown_rss_bytes, "memory.breakdown.rss_bytes", bytes, recomputed, "RSS at that sample") \
  X(breakdown_live_bytes, "memory.breakdown.live_bytes", bytes, recomputed, "Resident bytes of live blocks") \
  X(breakdown_slop_bytes, "memory.breakdown.slop_bytes", bytes, recomputed, "Resident slop") \
  X(breakdown_retained_bytes, "memory.breakdown.retained_bytes", bytes, recomputed, "Resident bytes that were freed but kept by the allocator, and its bookkeeping") \
  X(breakdown_mapped_bytes, "memory.breakdown.mapped_bytes", bytes, recomputed, "Resident bytes of the program's own anonymous mappings") \
  X(breakdown_stack_bytes, "memory.breakdown.stack_bytes", bytes, recomputed, "Resident bytes of the threads' stacks") \
  X(breakdown_file_bytes, "memory.breakdown.file_bytes", bytes, recomputed, "Resident code, static data, mapped files and shared memory") \
  X(breakdown_profiler_bytes, "memory.breakdown.profiler_bytes", bytes, recomputed, "Resident bytes of the shim and its trace") \
  X(breakdown_other_bytes, "memory.breakdown.other_bytes", bytes, recomputed, "The rest of RSS; may be negative") \
  X(untouched_bytes, "memory.untouched_bytes", bytes, recomputed, "Live bytes that were not resident at that sample") \
  LIBSTAT_PHASE_FIGURES(X, init, "before main") \
  LIBSTAT_PHASE_FIGURES(X, mutator, "of the program's own work") \
  LIBSTAT_PHASE_FIGURES(X, allocator, "inside the allocator, estimated") \
  LIBSTAT_PHASE_FIGURES(X, profiler, "of the shim, estimated") \
  LIBSTAT_PHASE_FIGURES(X, exit, "after main returned or exit was called") \
  LIBSTAT_PHASE_FIGURES(X, total, "in all") \
  X(alloc_bytes_per_second, "alloc_bytes_per_second", bytes_per_second, recomputed, "Bytes allocated per mutator CPU second") \
  X(productivity_cpu, "productivity.cpu", ratio, recomputed, "Mutator CPU time over total less profiler") \
  X(productivity_wall, "productivity.wall", ratio, recomputed, "Mutator elapsed time over total less profiler") \
  X(page_faults, "kernel.page_faults", count, sum, "Page faults") \
  X(context_switches, "kernel.context_switches", count, sum, "Context switches") \
  X(cpu_migrations, "kernel.cpu_migrations", count, sum, "Moves of a thread to another CPU") \
  X(user_seconds, "kernel.user_seconds", seconds, sum, "CPU time in user mode") \
  X(system_seconds, "kernel.system_seconds", seconds, sum, "CPU time in the kernel") \
  X(task_count, "tasks.count", count, recomputed, "Threads in all, the main one included") \
  X(peak_task_count, "tasks.peak_count", count, recomputed, "Most threads at once") \
  X(cpu_count, "tasks.cpu_count", count, max, "CPUs that it may run on, or its cgroup's quota of them, rounded up") \
  X(work_balance, "tasks.work_balance", ratio, recomputed, "How evenly CPU time was spread over the threads") \
  X(run_queue_seconds, "tasks.run_queue_seconds", seconds, sum, "Time that threads waited for a CPU") \
  LIBSTAT_SYNC_FIGURES(X, mutex, "mutexes") \
  LIBSTAT_SYNC_FIGURES(X, rwlock, "read-write locks") \
  LIBSTAT_SYNC_FIGURES(X, spinlock, "spin locks") \
  LIBSTAT_SYNC_FIGURES(X, condition, "condition variables") \
  LIBSTAT_SYNC_FIGURES(X, semaphore, "semaphores") \
  LIBSTAT_SYNC_FIGURES(X, barrier, "barriers") \
  LIBSTAT_SYNC_FIGURES(X, futex, "futexes, through syscall()") \
  X(lock_count, "sync.lock_count", count, sum, "Acquisitions of mutexes, read-write locks and spin locks") \
  X(lock_contended_count, "sync.lock_contended_count", count, sum, "Those whose first try failed") \
  X(lock_contended_share, "sync.lock_contended_share", ratio, recomputed, "The share of them whose first try failed") \
  X(lock_wait_seconds, "sync.lock_wait_seconds", seconds, sum, "Time that threads waited for those locks") \
  X(spin_count, "sync.spin_count", count, sum, "Failed tries of any kind") \
  X(yield_count, "sync.yield_count", count, sum, "Calls of sched_yield")
// clang-format on

enum class Figure {
#define LIBSTAT_FIGURE_NAME(name, ...) name,
  LIBSTAT_FIGURES(LIBSTAT_FIGURE_NAME)
#undef LIBSTAT_FIGURE_NAME
};

struct FigureInfo {
  Figure figure;
  std::string_view key;  // its path in JSON, with dots
  Unit unit;
  Combine combine;
  std::string_view meaning;
};

inline constexpr FigureInfo kFigures[] = {
#define LIBSTAT_FIGURE_INFO(name, key, unit, combine, meaning) \
  {Figure::name, key, Unit::unit, Combine::combine, meaning},
    LIBSTAT_FIGURES(LIBSTAT_FIGURE_INFO)
#undef LIBSTAT_FIGURE_INFO
};

constexpr const FigureInfo& info(Figure figure) {
  return kFigures[static_cast<size_t>(figure)];
}

constexpr std::optional<Figure> find_figure(std::string_view key) {
  for (const FigureInfo& candidate : kFigures) {
    if (candidate.key == key) return candidate.figure;
  }
  return std::nullopt;
}

// A value for each figure. One that was not observed is empty.
class Figures {
 public:
  std::optional<Number>& operator[](Figure figure) { return values_[static_cast<size_t>(figure)]; }
  const std::optional<Number>& operator[](Figure figure) const {
    return values_[static_cast<size_t>(figure)];
  }

 private:
  std::array<std::optional<Number>, std::size(kFigures)> values_;
};

}  // namespace libstat
