// What a trace means: the one model that every report is rendered from.
// Times are seconds since the run began. Strings are the program's own bytes, so they may be anything.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "reporter/model/figures.h"
#include "reporter/model/hang.h"
#include "reporter/model/stacks.h"

namespace libstat {

struct Note {
  std::string code;
  std::string message;
  // The keys, or key prefixes such as "heap.", of the figures that this leaves incomplete.
  std::vector<std::string> partial;
  // How many of what were lost, if that adds up over processes.
  uint64_t lost_count = 0;
  std::string_view lost_noun{};

  [[nodiscard]] bool leaves_partial(Figure figure) const {
    return std::any_of(partial.begin(), partial.end(),
                       [figure](const std::string& prefix) { return info(figure).key.starts_with(prefix); });
  }
};

// What the figures clearly show, and what to try next.
struct Finding {
  std::string code;
  std::string message;
};

// The part of one process's RSS that others had mapped too.
struct Sharing {
  double seconds = 0;  // when it was measured
  uint64_t anonymous_bytes = 0, file_bytes = 0;
};

// The parts of RSS at one moment. `other` is what they leave.
struct MemoryPoint {
  double seconds = 0;
  uint64_t rss_bytes = 0;
  std::optional<uint64_t> live_bytes, slop_bytes, retained_bytes, mapped_bytes, file_bytes, profiler_bytes;
  std::optional<uint64_t> stack_bytes, untouched_bytes;
  std::optional<Sharing> sharing;
};

struct TimelinePoint {
  double seconds = 0;
  std::optional<uint64_t> live_bytes, slop_bytes;
  // Since the previous point.
  std::optional<uint64_t> min_live_bytes, mean_live_bytes, max_live_bytes;
  // What one process's heap cannot have passed in that time. It may pass the extremes above unseen.
  uint64_t live_floor_bytes = 0, live_ceiling_bytes = 0;
  std::optional<MemoryPoint> memory;  // at the highest RSS
  // Since the start. None ever falls, and the last point's equal the figures.
  std::optional<uint64_t> allocated_bytes, allocation_count, copied_bytes;
  std::optional<uint64_t> page_faults, context_switches, cpu_migrations;
  std::optional<uint64_t> contended_count, spin_count, yield_count;
  std::optional<double> cpu_seconds, user_seconds, system_seconds;
  std::optional<double> allocator_cpu_seconds, allocator_wall_seconds;
};

struct SizeClass {
  uint64_t min_bytes = 0;
  std::optional<uint64_t> max_bytes;
  uint64_t allocation_count = 0;
  uint64_t allocated_bytes = 0;
};

// What a process and a whole run both have.
struct Account {
  Figures figures;
  std::vector<Note> notes;
  std::optional<Finding> verdict;  // what holds the program back
  std::optional<Finding> advice;   // why RSS is far above the heap
  std::vector<TimelinePoint> timeline;
  std::vector<SizeClass> sizes;  // those in use, smallest first
};

struct Thread {
  std::optional<int32_t> tid;  // empty for the one entry that sums the threads folded past the limit
  uint64_t thread_count = 1;
  std::string name;
  std::optional<double> start_seconds, end_seconds;
  // Heap counts, sync, total_cpu_seconds, run_queue_seconds and the kernel's counts.
  Figures figures;
};

enum class EndKind { exited, signalled, replaced, running, unknown };
inline constexpr std::array kEndKindNames = {"exited", "signalled", "replaced", "running", "unknown"};

struct End {
  EndKind kind = EndKind::unknown;
  std::optional<int> status, signal;
};

// One program image.
struct Process : Account {
  uint32_t id = 0;
  std::optional<uint32_t> parent_id, replaces_id;
  std::optional<int32_t> pid;  // empty for a shell that was not recorded
  std::vector<std::string> command;
  std::optional<std::string> allocator;
  std::string libc_version;
  bool observed = true;
  bool forked = false;  // it began as a copy of its parent
  uint64_t inherited_slop_bytes = 0;
  double start_seconds = 0;
  double last_seen_seconds = 0;
  bool may_have_ended_earlier = false;  // at any time after its last sample
  bool is_there_at_end = false;         // of the selected processes
  // One entry, the last, may stand for all the ended processes that were folded together.
  bool is_folded = false;
  uint64_t process_count = 1;
  uint64_t failed_count = 0;  // of those folded
  End end;
  std::vector<Thread> threads;
  Stacks stacks;
  Hang hang;

  [[nodiscard]] double present_until_seconds() const {
    return is_there_at_end ? std::numeric_limits<double>::infinity() : last_seen_seconds;
  }
};

struct Run : Account {
  std::string path;
  std::string host;
  double start_unix_seconds = 0;
  std::vector<Process> processes;  // in start order; never empty

  // An exec starts a new image, but no new process.
  [[nodiscard]] size_t pid_count() const {
    size_t count = 0;
    for (const Process& process : processes)
      count += process.replaces_id && &process != &processes.front() ? 0 : process.process_count;
    return count;
  }

  // The last image of the first pid. Its end is the run's.
  [[nodiscard]] const Process& last_main_image() const {
    const Process* last = &processes.front();
    for (const Process& process : processes) {
      if (process.replaces_id == last->id) last = &process;
    }
    return *last;
  }
};

}  // namespace libstat
