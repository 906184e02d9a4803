// Splits an image's time into INIT, MUT and EXIT, and takes the allocator's and the shim's out of each.
#include <array>

#include "reporter/model/describe.h"

namespace libstat {
namespace {

using enum Figure;

// The parts of CPU time that are estimated, in this order.
enum Estimated : size_t { kSmallCalls, kLargeCalls, kProfiler, kEstimatedCount };
using Estimates = std::array<Observed, kEstimatedCount>;

// A reading of the clocks, in nanoseconds since the image began.
struct ClockMark {
  Number wall = 0;
  Number cpu = 0;
  Estimates estimates;
};

Estimates estimates_of(const format::Usage& usage) {
  return {if_known(usage.small_calls_ns), if_known(usage.large_calls_ns), if_known(usage.profiler_ns)};
}

// The estimates as they stood at the end, which for a killed or running process is after its last sample.
Estimates final_estimates(const Evidence& evidence, const Figures& figures) {
  const Image& image = evidence.image;
  const format::Usage* latest = &image.process.at_load;
  for (const format::Usage* usage : {&image.process.at_main, &image.process.at_exit,
                                     image.samples.empty() ? latest : &image.samples.back().usage}) {
    if (usage->time_ns >= latest->time_ns) latest = usage;
  }
  Estimates estimates = estimates_of(*latest);
  if (!figures[small_call_count]) return {std::nullopt, std::nullopt, estimates[kProfiler]};

  if (!image.samples.empty() && image.samples.back().call_count > 0) {
    const Number calls = *figures[small_call_count] + *figures[large_call_count];
    const Number growth = std::max<Number>(calls / image.samples.back().call_count - 1, 0);
    // Start-up does not repeat, and large calls are too uneven to extend.
    const Number small = growth * estimates[kSmallCalls].value_or(0);
    const Number profiler =
        growth * excess(estimates[kProfiler], if_known(image.process.at_load.profiler_ns)).value_or(0);
    const Observed cpu_since = excess(evidence.lifetime.at_end.cpu_ns, if_known(latest->cpu_ns));
    const Number fit = at_most(quotient(cpu_since, small + profiler), 1).value_or(0);
    if (estimates[kSmallCalls]) *estimates[kSmallCalls] += small * fit;
    if (estimates[kProfiler]) *estimates[kProfiler] += profiler * fit;
  }
  const auto settle = [&](Estimated calls, Figure count, Figure longest_pause) {
    if (figures[count] == 0) {
      estimates[calls] = 0;
    } else if (!figures[longest_pause]) {
      // They all came after the last reading, so none was timed.
      estimates[calls].reset();
    }
  };
  settle(kSmallCalls, small_call_count, small_max_pause_seconds);
  settle(kLargeCalls, large_call_count, large_max_pause_seconds);
  return estimates;
}

// The reading, held within what a later one says.
ClockMark mark_before(const ClockMark& later, const format::Usage& usage, const Evidence& evidence) {
  const Lifetime& lifetime = evidence.lifetime;
  const Number wall = std::min<Number>(evidence.within_life(usage.time_ns) - lifetime.start_ns, later.wall);
  // A sandbox may have forbidden the reading. No more CPU time has passed since than elapsed time, then.
  const Number cpu =
      excess(if_known(usage.cpu_ns), lifetime.at_start.cpu_ns).value_or(later.cpu - (later.wall - wall));
  ClockMark mark{wall, std::clamp<Number>(cpu, 0, later.cpu), estimates_of(usage)};
  for (size_t i = 0; i < kEstimatedCount; i++) {
    mark.estimates[i] = std::min(mark.estimates[i].value_or(0), later.estimates[i].value_or(0));
  }
  return mark;
}

// The time in which anything ran: between two readings, no more than either clock moved.
Number busy_ns(const ClockMark& from, const ClockMark& to, const Evidence& evidence) {
  Number busy = 0;
  ClockMark previous = from;
  const auto advance = [&](const ClockMark& mark) {
    if (mark.wall <= previous.wall || mark.cpu < previous.cpu) return;
    busy += std::min(mark.wall - previous.wall, mark.cpu - previous.cpu);
    previous = mark;
  };
  for (const format::SampleRecord& sample : evidence.image.samples) {
    const ClockMark mark = mark_before(to, sample.usage, evidence);
    if (mark.wall < to.wall) advance(mark);
  }
  advance(to);
  return busy;
}

struct TimeColumns {
  Figure cpu, wall;
};

constexpr TimeColumns kEstimatedColumns[kEstimatedCount] = {{small_cpu_seconds, small_wall_seconds},
                                                            {large_cpu_seconds, large_wall_seconds},
                                                            {profiler_cpu_seconds, profiler_wall_seconds}};

void split_phase(TimeColumns phase, const ClockMark& from, const ClockMark& to, const Estimates& known,
                 const Evidence& evidence, Figures& figures) {
  Number cpu = to.cpu - from.cpu;
  Number wall = to.wall - from.wall;
  std::array<Number, kEstimatedCount> claims{};
  Number claimed = 0;
  for (size_t i = 0; i < kEstimatedCount; i++) {
    claimed += claims[i] = excess(to.estimates[i], from.estimates[i]).value_or(0);
  }
  const Number fit = at_most(quotient(cpu, claimed), 1).value_or(0);
  const Number wall_per_cpu = quotient(busy_ns(from, to, evidence), cpu).value_or(0);
  for (size_t i = 0; i < kEstimatedCount; i++) {
    if (!known[i]) continue;
    const Number part_cpu = std::min<Number>(nearest_count(claims[i] * fit), cpu);
    const Number part_wall = std::min<Number>(nearest_count(part_cpu * wall_per_cpu), wall);
    add_to(figures[kEstimatedColumns[i].cpu], ns_to_seconds(part_cpu));
    add_to(figures[kEstimatedColumns[i].wall], ns_to_seconds(part_wall));
    cpu -= part_cpu;
    wall -= part_wall;
  }
  if (figures[total_cpu_seconds]) figures[phase.cpu] = ns_to_seconds(cpu);
  figures[phase.wall] = ns_to_seconds(wall);
}

}  // namespace

void describe_phases(const Evidence& evidence, Process& process) {
  const format::ProcessRecord& record = evidence.image.process;
  const Lifetime& lifetime = evidence.lifetime;
  Figures& figures = process.figures;
  const Observed cpu_ns = lifetime.at_end.since(lifetime.at_start).cpu_ns;
  Estimates known = cpu_ns ? final_estimates(evidence, figures) : Estimates{};
  // Half of the allocator's time would pass for all of it.
  if (!known[kSmallCalls] || !known[kLargeCalls]) known[kSmallCalls] = known[kLargeCalls] = std::nullopt;

  const ClockMark start;
  const ClockMark end{Number(lifetime.end_ns - lifetime.start_ns), cpu_ns.value_or(0), known};
  const ClockMark at_exit = record.at_exit.time_ns == 0 ? end : mark_before(end, record.at_exit, evidence);
  // A program with start-up code of its own never shows the shim its main.
  const format::Usage& began = record.at_main.time_ns == 0 ? record.at_load : record.at_main;
  const ClockMark at_main = process.forked ? start : mark_before(at_exit, began, evidence);

  split_phase({init_cpu_seconds, init_wall_seconds}, start, at_main, known, evidence, figures);
  split_phase({mutator_cpu_seconds, mutator_wall_seconds}, at_main, at_exit, known, evidence, figures);
  split_phase({exit_cpu_seconds, exit_wall_seconds}, at_exit, end, known, evidence, figures);
  for (const Estimated calls : {kSmallCalls, kLargeCalls}) {
    add_to(figures[allocator_cpu_seconds], figures[kEstimatedColumns[calls].cpu]);
    add_to(figures[allocator_wall_seconds], figures[kEstimatedColumns[calls].wall]);
  }
}

}  // namespace libstat
