#include "reporter/model/derived.h"
#include "reporter/model/describe.h"

namespace libstat {
namespace {

std::optional<MemoryPoint> memory_of(const format::SampleRecord& sample, const Evidence& evidence,
                                     bool has_heap) {
  const format::Residency& residency = sample.residency;
  if (residency.rss_bytes == format::kUnknown || residency.rss_bytes == 0) return std::nullopt;
  MemoryPoint memory;
  memory.seconds = evidence.seconds_at(residency.time_ns);
  memory.rss_bytes = residency.rss_bytes;
  memory.mapped_bytes = known_count(residency.mapped_bytes);
  memory.file_bytes = known_count(residency.file_bytes);
  memory.profiler_bytes = known_count(residency.profiler_bytes);
  if (sample.header.size_bytes > format::kFormat1SampleBytes)
    memory.stack_bytes = known_count(residency.stack_bytes);
  if (const format::Sharing& sharing = sample.sharing; sharing.time_ns != 0)
    memory.sharing =
        Sharing{evidence.seconds_at(sharing.time_ns), sharing.anonymous_bytes, sharing.file_bytes};
  if (has_heap) {
    memory.live_bytes = known_count(residency.live_bytes);
    if (!evidence.has_flag(format::kSlopUnknown)) memory.slop_bytes = known_count(residency.slop_bytes);
    memory.retained_bytes = known_count(residency.retained_bytes);
    memory.untouched_bytes = known_count(residency.untouched_bytes);
  }
  return memory;
}

void set_totals(const format::SampleRecord& sample, const Lifetime& lifetime, TimelinePoint& point) {
  const KernelCounts kernel = KernelCounts::of(sample.usage).since(lifetime.at_start);
  point.allocated_bytes = sample.allocated_bytes;
  point.allocation_count = sample.allocation_count;
  point.copied_bytes = sample.copied_bytes;
  point.page_faults = as_count(kernel.page_faults);
  point.context_switches = as_count(kernel.context_switches);
  point.cpu_migrations = as_count(kernel.cpu_migrations);
  point.contended_count = sample.contended_count;
  point.spin_count = sample.spin_count;
  point.yield_count = sample.yield_count;
  point.cpu_seconds = ns_to_seconds(kernel.cpu_ns);
  point.user_seconds = ns_to_seconds(excess(kernel.cpu_ns, kernel.system_ns));
  point.system_seconds = ns_to_seconds(kernel.system_ns);
  Observed allocator_ns = if_known(sample.usage.small_calls_ns);
  add_to(allocator_ns, if_known(sample.usage.large_calls_ns));
  point.allocator_cpu_seconds = ns_to_seconds(allocator_ns);
}

void set_live(TimelinePoint& point, uint64_t live, uint64_t lowest, uint64_t mean, uint64_t highest,
              uint64_t peak) {
  point.live_bytes = std::min(live, peak);
  point.min_live_bytes = std::min({lowest, live, peak});
  point.max_live_bytes = std::clamp(highest, *point.live_bytes, peak);
  point.mean_live_bytes = std::clamp(mean, *point.min_live_bytes, *point.max_live_bytes);
}

void add_samples(const Evidence& evidence, Process& process) {
  const std::optional<uint64_t> peak = as_count(process.figures[Figure::max_live_bytes]);
  const std::optional<uint64_t> max_slop = as_count(process.figures[Figure::max_slop_bytes]);
  for (const format::SampleRecord& sample : evidence.image.samples) {
    TimelinePoint& point = process.timeline.emplace_back();
    point.seconds = evidence.seconds_at(sample.usage.time_ns);
    point.memory = memory_of(sample, evidence, peak.has_value());
    set_totals(sample, evidence.lifetime, point);
    if (peak)
      set_live(point, sample.live_bytes, sample.min_live_bytes, sample.mean_live_bytes, sample.max_live_bytes,
               *peak);
    if (max_slop) point.slop_bytes = std::min(sample.slop_bytes, *max_slop);
  }
}

// Calls would soon have brought another sample, so the heap was as it is now for most of the time since the
// last.
void add_end(const Lifetime& lifetime, Process& process) {
  const Figures& figures = process.figures;
  std::vector<TimelinePoint>& timeline = process.timeline;
  TimelinePoint end;
  end.seconds = process.last_seen_seconds;
  if (const auto live = as_count(figures[Figure::end_live_bytes])) {
    const uint64_t before =
        timeline.empty() ? *as_count(figures[Figure::inherited_bytes]) : *timeline.back().live_bytes;
    set_live(end, *live, before, *live, before, *as_count(figures[Figure::max_live_bytes]));
    if (!timeline.empty()) end.slop_bytes = timeline.back().slop_bytes;
  }
  if (lifetime.unsampled_rss_bytes) {
    end.memory.emplace().seconds = end.seconds;
    end.memory->rss_bytes = nearest_count(*lifetime.unsampled_rss_bytes);
    if (const auto& now = lifetime.live_sharing) {
      end.memory->sharing = Sharing{end.seconds, now->anonymous_bytes, now->file_bytes};
    } else if (!timeline.empty() && timeline.back().memory) {
      end.memory->sharing = timeline.back().memory->sharing;
    }
  }
  if (timeline.empty() || timeline.back().seconds < end.seconds ||
      timeline.back().live_bytes != end.live_bytes) {
    timeline.push_back(end);
  }
}

// A sample's extremes are of what was flushed, so they miss a swing within the threads' thresholds. After
// the last sample they miss any swing. Neither can be larger than what was allocated meanwhile.
void bound_swings(const Image& image, Process& process) {
  const Observed& peak = process.figures[Figure::max_live_bytes];
  if (!peak) return;
  Number live_before = *process.figures[Figure::inherited_bytes];
  Number allocated_before = 0;
  for (size_t i = 0; i < process.timeline.size(); i++) {
    TimelinePoint& point = process.timeline[i];
    const Number allocated = *point.allocated_bytes - allocated_before;
    const Number unseen = i < image.samples.size() ? image.process.heap.slack_bytes : *peak;
    const Number floor = std::max(*point.min_live_bytes - unseen, *point.live_bytes - allocated);
    const Number ceiling = std::min({*point.max_live_bytes + unseen, live_before + allocated, *peak});
    point.live_floor_bytes = std::min(nearest_count(floor), *point.min_live_bytes);
    point.live_ceiling_bytes = std::max(nearest_count(ceiling), *point.max_live_bytes);
    live_before = *point.live_bytes;
    allocated_before = *point.allocated_bytes;
  }
}

// A program that frees everything as it exits touches a few more pages, and shows nothing but freed memory.
bool is_teardown(const MemoryPoint& last, const MemoryPoint& earlier) {
  constexpr Number kLiveShare = 0.002;
  constexpr Number kRssGrowth = 1.03;
  constexpr Number kRssGrowthBytes = 1 << 20;
  return last.live_bytes && *last.live_bytes < kLiveShare * earlier.live_bytes.value_or(0) &&
         last.rss_bytes <= kRssGrowth * earlier.rss_bytes + kRssGrowthBytes;
}

// The one with the highest RSS, and of equals the later. Null if there is none.
const MemoryPoint* highest_sample(const Process& process, bool needs_parts) {
  const MemoryPoint* highest = nullptr;
  for (const TimelinePoint& point : process.timeline) {
    if (!point.memory || (highest != nullptr && point.memory->rss_bytes < highest->rss_bytes)) continue;
    if (needs_parts && !has_parts(*point.memory)) continue;
    const bool is_exit = &point == &process.timeline.back() && process.end.kind == EndKind::exited;
    if (highest == nullptr || !is_exit || !is_teardown(*point.memory, *highest)) highest = &*point.memory;
  }
  return highest;
}

// A sample has no parts if their survey was unfinished. One near it then serves better.
const MemoryPoint* breakdown_sample(const Process& process) {
  constexpr Number kNearShare = 0.8;
  const MemoryPoint* highest = highest_sample(process, false);
  const MemoryPoint* with_parts = highest_sample(process, true);
  return with_parts != nullptr && with_parts->rss_bytes >= kNearShare * highest->rss_bytes ? with_parts
                                                                                           : highest;
}

}  // namespace

void describe_timeline(const Evidence& evidence, Process& process) {
  process.timeline.reserve(evidence.image.samples.size() + 1);
  add_samples(evidence, process);
  if (const MemoryPoint* sample = breakdown_sample(process)) set_breakdown(*sample, process.figures);
  add_end(evidence.lifetime, process);
  show_peak(process);
  settle_timeline(process, process.start_seconds);
  bound_swings(evidence.image, process);
}

}  // namespace libstat
