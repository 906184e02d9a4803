#include "reporter/render/ghc.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "reporter/model/sync.h"
#include "reporter/render/ghc_fields.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

// Replaces each {key:spec} with that field. The spec is fmt's, or "," for thousands, after "%" to scale a
// ratio or "M" for whole MiB.
std::string fill_ghc_layout(const Run& run, std::string_view layout) {
  std::string text;
  for (size_t open = 0; (open = layout.find('{')) != std::string_view::npos;) {
    const size_t colon = layout.find(':', open);
    const size_t close = layout.find('}', colon);
    Number value = ghc_value(run, layout.substr(open + 1, colon - open - 1));
    std::string_view spec = layout.substr(colon + 1, close - colon - 1);
    if (spec[0] == '%') value *= 100;
    if (spec[0] == 'M') value = std::floor(value / (1 << 20));
    const bool grouped = spec[0] == ',';
    if (grouped || spec[0] == '%' || spec[0] == 'M') spec.remove_prefix(1);
    const std::string field = fmt::format("{{:>{}}}", spec);
    text += layout.substr(0, open);
    text += grouped ? fmt::format(fmt::runtime(field), with_commas(value))
                    : fmt::format(fmt::runtime(field), static_cast<double>(value));
    layout.remove_prefix(close + 1);
  }
  return text.append(layout);
}

// A native program makes far more calls than GHC collections, so their count may use the spaces before it.
constexpr std::string_view kGhcHeapLayout = R"({allocated_bytes:,16} bytes allocated in the heap
{copied_bytes:,16} bytes copied during GC
{max_live_bytes:,16} bytes maximum residency ({major_gcs:.0f} sample(s))
{max_slop_bytes:,16} bytes maximum slop
{peak_megabytes_allocated:16.0f} MiB total memory in use ({fragmentation_bytes:M.0f} MB lost due to fragmentation)

                                     Tot time (elapsed)  Avg pause  Max pause
  Gen  0 {gen_0_collections:9.0f} colls,     0 par  {gen_0_cpu_seconds:7.3f}s {gen_0_wall_seconds:7.3f}s     {gen_0_avg_pause_seconds:.4f}s    {gen_0_max_pause_seconds:.4f}s
  Gen  1 {gen_1_collections:9.0f} colls,     0 par  {gen_1_cpu_seconds:7.3f}s {gen_1_wall_seconds:7.3f}s     {gen_1_avg_pause_seconds:.4f}s    {gen_1_max_pause_seconds:.4f}s

)";

constexpr std::string_view kGhcBalanceLayout =
    "  Parallel GC work balance: {work_balance:%.2f}% (serial 0%, perfect 100%)\n\n";

constexpr std::string_view kGhcTimeLayout =
    R"(  TASKS: {task_count:.0f} (1 bound, {peak_worker_count:.0f} peak workers ({worker_count:.0f} total), using -N{n_capabilities:.0f})

  SPARKS: 0 (0 converted, 0 overflowed, 0 dud, 0 GC'd, 0 fizzled)

  INIT    time  {init_cpu_seconds:7.3f}s  ({init_wall_seconds:7.3f}s elapsed)
  MUT     time  {mut_cpu_seconds:7.3f}s  ({mut_wall_seconds:7.3f}s elapsed)
  GC      time  {GC_cpu_seconds:7.3f}s  ({GC_wall_seconds:7.3f}s elapsed)
  PROF    time  {hc_cpu_seconds:7.3f}s  ({hc_wall_seconds:7.3f}s elapsed)
  EXIT    time  {exit_cpu_seconds:7.3f}s  ({exit_wall_seconds:7.3f}s elapsed)
  Total   time  {total_cpu_seconds:7.3f}s  ({total_wall_seconds:7.3f}s elapsed)

  Alloc rate    {alloc_rate:,} bytes per MUT second

  Productivity {productivity_cpu_percent:%5.1f}% of total user, {productivity_wall_percent:%.1f}% of total elapsed

)";

// The parts that -t and nofib's line share.
constexpr std::string_view kGhcLineStart = "<<ghc: {allocated_bytes:.0f} bytes, {num_GCs:.0f} GCs";
constexpr std::string_view kGhcLineResidency =
    ", {average_bytes_used:.0f}/{max_bytes_used:.0f} avg/max bytes residency ({major_gcs:.0f} samples)";
constexpr std::string_view kGhcLineTimes =
    ", {peak_megabytes_allocated:.0f}M in use, {init_cpu_seconds:.3f} INIT ({init_wall_seconds:.3f} "
    "elapsed), "
    "{mut_cpu_seconds:.3f} MUT ({mut_wall_seconds:.3f} elapsed), {GC_cpu_seconds:.3f} GC "
    "({GC_wall_seconds:.3f} elapsed)";

std::string internal_counters_table(const Run& run) {
  const GhcSource get(run);
  const auto row = [](std::string_view name, const auto& spins, const auto& yields) {
    return fmt::format("    {:<30}{:>14}{:>14}\n", name, spins, yields);
  };
  std::string text = "Internal Counters:\n" + row("SpinLock", "Spins", "Yields");
  for (const SyncFigures& kind : kSyncFigures) {
    if (kind.has_try) text += row(kind.name, fixed_text(get(kind.spin_count)), "n/a");
  }
  return text + row("sched_yield", "n/a", fixed_text(get(Figure::yield_count)));
}

}  // namespace

std::string render_ghc_summary(const Run& run, bool internal_counters) {
  std::string text = fill_ghc_layout(run, kGhcHeapLayout);
  if (run.figures[Figure::work_balance]) text += fill_ghc_layout(run, kGhcBalanceLayout);
  text += fill_ghc_layout(run, kGhcTimeLayout);
  return internal_counters ? text + internal_counters_table(run) : text;
}

std::string render_ghc_samples(const Run& run, bool internal_counters) {
  const std::string summary = render_ghc_summary(run, internal_counters);
  std::string text =
      "    Alloc    Copied     Live     GC     GC      TOT      TOT  Page Flts\n"
      "    bytes     bytes     bytes   user   elap     user     elap\n";
  TimelinePoint printed;
  for (const TimelinePoint& point : run.timeline) {
    if (!point.live_bytes || !point.cpu_seconds) continue;
    const auto since_printed = [&](auto total) {
      const auto before = (printed.*total).value_or(0);
      printed.*total = std::max(before, (point.*total).value_or(0));
      return *(printed.*total) - before;
    };
    text += fmt::format(
        "{:9} {:9} {:9} {:6.3f} {:6.3f} {:8.3f} {:8.3f} {:4} {:4}  (Gen:  1)\n",
        since_printed(&TimelinePoint::allocated_bytes), since_printed(&TimelinePoint::copied_bytes),
        *point.live_bytes, since_printed(&TimelinePoint::allocator_cpu_seconds),
        since_printed(&TimelinePoint::allocator_wall_seconds), *point.cpu_seconds,
        point.seconds - run.processes.front().start_seconds, 0, since_printed(&TimelinePoint::page_faults));
  }
  const Number rest_bytes = GhcSource(run)(Figure::allocated_bytes) - printed.allocated_bytes.value_or(0);
  return text + fmt::format("{:>9} {:19} {:6.3f} {:6.3f}\n\n", fixed_text(rest_bytes), "", 0.0, 0.0) +
         summary;
}

std::string render_ghc_one_line(const Run& run) {
  return fill_ghc_layout(run,
                         fmt::format("{}{}{} :ghc>>\n", kGhcLineStart, kGhcLineResidency, kGhcLineTimes));
}

std::string render_ghc_machine_readable(const Run& run, bool internal_counters) {
  const GhcSource get(run);
  std::string text;
  const auto add = [&text](std::string_view key, Number value, int decimals) {
    text += fmt::format(" {}(\"{}\", \"{}\")\n", text.empty() ? '[' : ',', key, fixed_text(value, decimals));
  };
  for (const GhcField& field : ghc_fields()) {
    if (field.key != "work_balance" || run.figures[Figure::work_balance])
      add(field.key, field.value(get), field.decimals);
  }
  if (internal_counters) {
    for (const SyncFigures& kind : kSyncFigures) {
      if (kind.has_try) add(fmt::format("{}_spin", kind.name), get(kind.spin_count), 0);
    }
    add("sched_yield", get(Figure::yield_count), 0);
  }
  return text + " ]\n";
}

std::string render_nofib(const Run& run) {
  const std::string layout = std::string(kGhcLineStart)
                                 .append(" ({gen_0_collections:.0f} + {gen_1_collections:.0f})")
                                 .append(kGhcLineResidency)
                                 .append(", {copied_bytes:.0f} bytes GC work")
                                 .append(kGhcLineTimes)
                                 .append(
                                     ", {gen_0_cpu_seconds:.3f} GC(0) ({gen_0_wall_seconds:.3f} elapsed), "
                                     "{gen_1_cpu_seconds:.3f} GC(1) ({gen_1_wall_seconds:.3f} elapsed), "
                                     "{work_balance:%.2f} balance :ghc>>\n");
  // As nofib's driver reports a crash.
  const std::optional<int>& signal = run.last_main_image().end.signal;
  return fmt::format("==nofib== {0}: time to run {0} follows...\n{1}{2}",
                     nofib_name(program_name(run.processes.front().command)), fill_ghc_layout(run, layout),
                     signal ? fmt::format("expected exit status 0 not seen ; got {}\n", 128 + *signal) : "");
}

}  // namespace libstat
