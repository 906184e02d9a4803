#include "reporter/model/derived.h"

#include <unordered_map>

namespace libstat {
namespace {

using enum Figure;

template <class Value>
void settle_total(std::vector<TimelinePoint>& timeline, std::optional<Value> TimelinePoint::*total,
                  std::optional<Value> last) {
  Value reached = 0;
  for (TimelinePoint& point : timeline) {
    if (last) reached = std::clamp((point.*total).value_or(0), reached, *last);
    point.*total = last ? std::optional(reached) : std::nullopt;
  }
  timeline.back().*total = last;
}

}  // namespace

void combine_figure(Figure figure, Figures& whole, const Figures& part) {
  if (info(figure).combine == Combine::sum) add_to(whole[figure], part[figure]);
  if (info(figure).combine == Combine::max) raise_to(whole[figure], part[figure]);
}

void derive_ratios(Figures& figures) {
  figures[small_average_pause_seconds] = quotient(figures[small_cpu_seconds], figures[small_call_count]);
  figures[large_average_pause_seconds] = quotient(figures[large_cpu_seconds], figures[large_call_count]);
  figures[alloc_bytes_per_second] = quotient(figures[allocated_bytes], figures[mutator_cpu_seconds]);
  figures[lock_contended_share] = quotient(figures[lock_contended_count], figures[lock_count]);
  // Without the allocator's time, the mutator's holds more than the program's own work.
  if (!figures[allocator_cpu_seconds]) return;
  const auto productivity = [&](Figure mutator, Figure total, Figure profiler) {
    return at_most(quotient(figures[mutator], excess(figures[total], figures[profiler])), 1);
  };
  figures[productivity_cpu] = productivity(mutator_cpu_seconds, total_cpu_seconds, profiler_cpu_seconds);
  figures[productivity_wall] = productivity(mutator_wall_seconds, total_wall_seconds, profiler_wall_seconds);
}

Observed work_balance_of(std::span<const Process> processes) {
  struct Workers {
    Number count, cpu_seconds;
  };
  std::vector<Workers> workers;
  std::unordered_map<uint32_t, size_t> main_thread_of;
  for (const Process& process : processes) {
    for (const Thread& thread : process.threads) {
      const Observed& cpu = thread.figures[total_cpu_seconds];
      if (!cpu) continue;
      const bool is_main = thread.tid == process.pid;
      const auto earlier =
          is_main && process.replaces_id ? main_thread_of.find(*process.replaces_id) : main_thread_of.end();
      const size_t index = earlier == main_thread_of.end() ? workers.size() : earlier->second;
      if (index == workers.size()) workers.push_back({static_cast<Number>(thread.thread_count), 0});
      workers[index].cpu_seconds += *cpu;
      if (is_main) main_thread_of[process.id] = index;
    }
  }
  Number count = 0;
  Number total = 0;
  for (const Workers& group : workers) {
    count += group.count;
    total += group.cpu_seconds;
  }
  if (count < 2 || total <= 0) return std::nullopt;
  const Number fair = total / count;
  Number within_fair = 0;
  for (const Workers& group : workers) within_fair += std::min(group.cpu_seconds, group.count * fair);
  return std::clamp<Number>((within_fair - fair) * count / (count - 1) / total, 0, 1);
}

Number other_bytes(const MemoryPoint& point) {
  Number other = point.rss_bytes;
  for (const MemoryPart& part : kMemoryParts) other -= (point.*part.bytes).value_or(0);
  return other;
}

bool has_parts(const MemoryPoint& point) {
  return std::any_of(std::begin(kMemoryParts), std::end(kMemoryParts),
                     [&](const MemoryPart& part) { return (point.*part.bytes).has_value(); });
}

void set_breakdown(const MemoryPoint& point, Figures& figures) {
  figures[breakdown_at_seconds] = point.seconds;
  figures[breakdown_rss_bytes] = point.rss_bytes;
  for (const MemoryPart& part : kMemoryParts) figures[part.figure] = point.*part.bytes;
  figures[breakdown_other_bytes] = other_bytes(point);
  figures[untouched_bytes] = point.untouched_bytes;
}

void show_peak(Account& account) {
  const std::optional<uint64_t> peak = as_count(account.figures[max_live_bytes]);
  std::vector<TimelinePoint>& timeline = account.timeline;
  if (!peak || std::any_of(timeline.begin(), timeline.end(),
                           [&](const auto& point) { return point.max_live_bytes == peak; })) {
    return;
  }
  const auto is_later = [&](const TimelinePoint& point) {
    return point.seconds > account.figures[max_live_at_seconds];
  };
  std::find_if(timeline.begin(), timeline.end() - 1, is_later)->max_live_bytes = peak;
}

void settle_timeline(Account& account, double start_seconds) {
  Figures& figures = account.figures;
  std::vector<TimelinePoint>& timeline = account.timeline;
  if (timeline.empty()) return;
  const Number wall_per_cpu =
      quotient(figures[allocator_wall_seconds], figures[allocator_cpu_seconds]).value_or(0);
  for (TimelinePoint& point : timeline) {
    point.allocator_wall_seconds =
        static_cast<double>(point.allocator_cpu_seconds.value_or(0) * wall_per_cpu);
  }
  for (const auto& [key, figure, total] : kRunningCounts)
    settle_total(timeline, total, as_count(figures[figure]));
  for (const auto& [key, figure, total] : kRunningTimes)
    settle_total(timeline, total, std::optional<double>(figures[figure]));

  if (!figures[max_live_bytes]) return;
  Number byte_seconds = 0;
  double previous_seconds = start_seconds;
  for (const TimelinePoint& point : timeline) {
    byte_seconds +=
        static_cast<Number>(point.mean_live_bytes.value_or(0)) * (point.seconds - previous_seconds);
    previous_seconds = point.seconds;
  }
  const Observed average = quotient(byte_seconds, previous_seconds - start_seconds);
  figures[average_live_bytes] =
      at_most(average ? Observed(nearest_count(*average)) : figures[end_live_bytes], figures[max_live_bytes]);
}

}  // namespace libstat
