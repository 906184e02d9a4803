#include "reporter/model/folded.h"

#include <array>
#include <utility>

#include "reporter/model/derived.h"
#include "reporter/model/describe.h"
#include "reporter/model/notes.h"
#include "reporter/text/numbers.h"

namespace libstat {
namespace {

using enum Figure;
using format::FoldedTotals;

// The slots as the threads of one image, which the usual steps can then add up.
Image image_of_slots(std::span<const FoldedTotals> slots) {
  Image image;
  format::ProcessRecord& process = image.process;
  for (const FoldedTotals& slot : slots) {
    format::ThreadRecord& thread = image.threads.emplace_back();
    std::ranges::copy(slot.allocated, thread.heap.sizes.settled);
    thread.heap.frees.limit = static_cast<int64_t>(slot.freed.count);
    thread.heap.copied_bytes = slot.copied_bytes;
    thread.heap.resize_count = slot.resize_count;
    thread.heap.large_call_count = slot.large_call_count;
    thread.sync = slot.sync;
    process.flags |= slot.flags;
    process.sample_count += slot.sample_count;
    process.max_small_pause_ns = std::max(process.max_small_pause_ns, slot.max_small_pause_ns);
    process.max_large_pause_ns = std::max(process.max_large_pause_ns, slot.max_large_pause_ns);
    for (const auto field : {&format::Losses::blocks, &format::Losses::unknown_frees,
                             &format::Losses::threads, &format::Losses::records})
      process.lost.*field += slot.lost.*field;
  }
  for (uint64_t* pause_ns : {&process.max_small_pause_ns, &process.max_large_pause_ns}) {
    if (*pause_ns == 0) *pause_ns = format::kUnknown;
  }
  return image;
}

void add_kernel_totals(const format::KernelTotals& kernel, Figures& figures) {
  add_to(figures[total_cpu_seconds], ns_to_seconds(kernel.cpu_ns));
  add_to(figures[system_seconds], ns_to_seconds(std::min(kernel.system_ns, kernel.cpu_ns)));
  add_to(figures[user_seconds], ns_to_seconds(excess(kernel.cpu_ns, kernel.system_ns)));
  add_to(figures[page_faults], kernel.page_faults);
  add_to(figures[context_switches], kernel.context_switches);
}

// Start-up and exit are not kept apart, so they are part of MUT.
void split_folded_time(std::span<const FoldedTotals> slots, Figures& figures) {
  Number cpu_left = *figures[total_cpu_seconds];
  Number wall_left = *figures[total_wall_seconds];
  const Number wall_per_cpu = at_most(quotient(wall_left, cpu_left), 1).value_or(0);
  const auto take = [&](uint64_t FoldedTotals::*estimate_ns, Figure cpu, Figure wall) {
    Number ns = 0;
    for (const FoldedTotals& slot : slots) ns += slot.*estimate_ns;
    cpu_left -= *(figures[cpu] = at_most(ns_to_seconds(ns), cpu_left));
    wall_left -= *(figures[wall] = at_most(*figures[cpu] * wall_per_cpu, wall_left));
  };
  if (figures[allocated_bytes]) {
    take(&FoldedTotals::small_calls_ns, small_cpu_seconds, small_wall_seconds);
    take(&FoldedTotals::large_calls_ns, large_cpu_seconds, large_wall_seconds);
    figures[allocator_cpu_seconds] = *figures[small_cpu_seconds] + *figures[large_cpu_seconds];
    figures[allocator_wall_seconds] = *figures[small_wall_seconds] + *figures[large_wall_seconds];
  }
  if (!slots.empty()) take(&FoldedTotals::profiler_ns, profiler_cpu_seconds, profiler_wall_seconds);
  figures[mutator_cpu_seconds] = cpu_left;
  figures[mutator_wall_seconds] = wall_left;
}

// One period, over all the slots. A slot has one tenant at a time.
struct PeriodOfSlots {
  Number allocated_bytes = 0, allocation_count = 0, cpu_ns = 0, live_byte_seconds = 0,
         private_byte_seconds = 0;
  Number largest_bytes = 0, sum_of_largest_bytes = 0;
};
using Periods = std::array<PeriodOfSlots, FoldedTotals::kPeriodCount>;

Periods sum_periods(std::span<const FoldedTotals> slots, unsigned period_bits) {
  Periods sums{};
  for (const FoldedTotals& slot : slots) {
    std::array<Number, FoldedTotals::kPeriodCount> largest_bytes{};
    for (size_t i = 0; i < FoldedTotals::kPeriodCount; i++) {
      const format::FoldedPeriod& period = slot.periods[i];
      const size_t index = i >> (period_bits - slot.period_bits());
      sums[index].allocated_bytes += period.allocated_bytes;
      sums[index].allocation_count += period.allocation_count;
      sums[index].cpu_ns += period.cpu_ns;
      sums[index].live_byte_seconds += period.live_byte_seconds;
      sums[index].private_byte_seconds += period.private_byte_seconds;
      largest_bytes[index] = std::max<Number>(largest_bytes[index], period.max_live_bytes);
    }
    for (size_t i = 0; i < sums.size(); i++) {
      sums[i].largest_bytes = std::max(sums[i].largest_bytes, largest_bytes[i]);
      sums[i].sum_of_largest_bytes += largest_bytes[i];
    }
  }
  return sums;
}

// The peak lies between the largest tenant's and the sum of each slot's largest.
void add_folded_timeline(const Trace& trace, const Evidence& evidence, Process& process) {
  unsigned period_bits = FoldedTotals::kFirstPeriodBits;
  for (const FoldedTotals& slot : trace.folded) period_bits = std::max(period_bits, slot.period_bits());
  const Periods periods = sum_periods(trace.folded, period_bits);
  Figures& figures = process.figures;
  PeriodOfSlots total;
  double previous_seconds = process.start_seconds;
  for (size_t i = 0; i < periods.size(); i++) {
    const PeriodOfSlots& period = periods[i];
    const double seconds = evidence.seconds_at(trace.header.start_ns + ((i + 1) << period_bits));
    if (seconds <= previous_seconds && !(process.timeline.empty() && i + 1 == periods.size())) continue;
    const Number length_seconds = seconds - std::exchange(previous_seconds, seconds);
    TimelinePoint& point = process.timeline.emplace_back();
    point.seconds = seconds;
    point.allocated_bytes = nearest_count(total.allocated_bytes += period.allocated_bytes);
    point.allocation_count = nearest_count(total.allocation_count += period.allocation_count);
    point.cpu_seconds = ns_to_seconds(total.cpu_ns += period.cpu_ns);
    point.memory.emplace().seconds = seconds;
    point.memory->rss_bytes =
        nearest_count(quotient(period.private_byte_seconds, length_seconds).value_or(0));
    point.memory->sharing = Sharing{seconds};
    if (!figures[allocated_bytes]) continue;
    const Number mean_bytes =
        std::min(quotient(period.live_byte_seconds, length_seconds).value_or(0), period.sum_of_largest_bytes);
    point.live_bytes = point.mean_live_bytes = nearest_count(mean_bytes);
    point.min_live_bytes = 0;
    point.max_live_bytes = point.live_ceiling_bytes =
        nearest_count(std::max(mean_bytes, period.largest_bytes));
    if (*point.max_live_bytes > figures[max_live_bytes]) {
      figures[max_live_bytes] = *point.max_live_bytes;
      figures[max_live_at_seconds] = seconds - length_seconds / 2;
    }
    raise_to(figures[max_live_error_bytes], period.sum_of_largest_bytes - period.largest_bytes);
  }
  settle_timeline(process, process.start_seconds);
}

void add_slots(std::span<const FoldedTotals> slots, Process& process, uint64_t& unrecorded_count) {
  Figures& figures = process.figures;
  for (const Figure figure : {freed_bytes, task_count, peak_task_count, max_slop_bytes, large_max_live_bytes})
    figures[figure].reset();
  for (const FoldedTotals& slot : slots) {
    process.process_count += slot.process_count;
    process.failed_count += slot.failed_count;
    unrecorded_count += slot.unrecorded_count;
    add_kernel_totals(slot.kernel, figures);
    if (figures[allocated_bytes]) add_to(figures[freed_bytes], slot.freed.bytes);
    add_to(figures[task_count], slot.thread_count);
    add_to(figures[cpu_migrations], slot.cpu_migrations);
    add_to(figures[run_queue_seconds], ns_to_seconds(slot.run_queue_ns));
    if (slot.max_rss_bytes != 0) raise_to(figures[max_rss_bytes], slot.max_rss_bytes);
  }
  figures[largest_process_rss_bytes] = figures[max_rss_bytes];
}

// The children that their parents added up, since they were not recorded.
void add_unrecorded(const Trace& trace, Process& process, uint64_t& unrecorded_count) {
  for (const Image& image : trace.images) {
    for (const format::WaitTotalsRecord& waits : image.wait_totals) {
      if (waits.unrecorded_count == 0) continue;
      process.process_count += waits.unrecorded_count;
      process.failed_count += waits.unrecorded_failed_count;
      unrecorded_count += waits.unrecorded_count;
      add_to(process.figures[task_count], waits.unrecorded_count);
      add_kernel_totals(waits.unrecorded, process.figures);
    }
  }
}

Lifetime span_of_slots(std::span<const FoldedTotals> slots, uint64_t run_start_ns, uint64_t run_end_ns) {
  Lifetime span;
  span.start_ns = slots.empty() ? run_start_ns : run_end_ns;
  span.end_ns = slots.empty() ? run_end_ns : run_start_ns;
  for (const FoldedTotals& slot : slots) {
    span.start_ns = std::min(span.start_ns, std::max(slot.start_ns, run_start_ns));
    span.end_ns = std::max(span.end_ns, std::min(slot.end_ns, run_end_ns));
  }
  span.end_ns = std::max(span.end_ns, span.start_ns);
  return span;
}

}  // namespace

std::optional<Process> describe_folded(const Trace& trace, uint64_t run_start_ns, uint64_t run_end_ns) {
  const Image image = image_of_slots(trace.folded);
  const Lifetime span = span_of_slots(trace.folded, run_start_ns, run_end_ns);
  const Evidence evidence{image, span, run_start_ns};
  Process process;
  process.is_folded = true;
  process.process_count = 0;
  process.observed = !trace.folded.empty();
  process.start_seconds = evidence.seconds_at(span.start_ns);
  process.last_seen_seconds = evidence.seconds_at(span.end_ns);
  describe_heap(evidence, process);
  describe_threads(evidence, process);
  uint64_t unrecorded_count = 0;
  add_slots(trace.folded, process, unrecorded_count);
  add_unrecorded(trace, process, unrecorded_count);
  if (process.process_count == 0) return std::nullopt;

  process.command = {counted(process.process_count, "ended process", "ended processes")};
  process.end.kind = EndKind::exited;
  if (process.failed_count == 0) process.end.status = 0;
  process.figures[total_wall_seconds] = ns_to_seconds(span.end_ns - span.start_ns);
  split_folded_time(trace.folded, process.figures);
  derive_ratios(process.figures);
  add_folded_timeline(trace, evidence, process);
  process.notes = folded_notes(process, image, unrecorded_count);
  return process;
}

}  // namespace libstat
