#include "reporter/render/ghc_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "reporter/error.h"

namespace libstat {
namespace {

#define LIBSTAT_GHC(key, decimals, expression)                           \
  GhcField {                                                             \
    key, decimals, []([[maybe_unused]] const GhcSource& get) -> Number { \
      using enum Figure;                                                 \
      return expression;                                                 \
    }                                                                    \
  }

constexpr GhcField kGhcFields[] = {
    LIBSTAT_GHC("bytes allocated", 0, get(allocated_bytes)),
    LIBSTAT_GHC("num_GCs", 0, get(small_call_count) + get(large_call_count)),
    LIBSTAT_GHC("average_bytes_used", 0, get(average_live_bytes)),
    LIBSTAT_GHC("max_bytes_used", 0, get(max_live_bytes)),
    LIBSTAT_GHC("num_byte_usage_samples", 0, get(residency_sample_count)),
    LIBSTAT_GHC("peak_megabytes_allocated", 0, std::ceil(get(max_rss_bytes) / (1 << 20))),
    LIBSTAT_GHC("init_cpu_seconds", 6, get.or_none(init_cpu_seconds)),
    LIBSTAT_GHC("init_wall_seconds", 6, get.or_none(init_wall_seconds)),
    LIBSTAT_GHC("mut_cpu_seconds", 6, get(mutator_cpu_seconds)),
    LIBSTAT_GHC("mut_wall_seconds", 6, get(mutator_wall_seconds)),
    LIBSTAT_GHC("GC_cpu_seconds", 6, get(allocator_cpu_seconds)),
    LIBSTAT_GHC("GC_wall_seconds", 6, get(allocator_wall_seconds)),
    LIBSTAT_GHC("exit_cpu_seconds", 6, get.or_none(exit_cpu_seconds)),
    LIBSTAT_GHC("exit_wall_seconds", 6, get.or_none(exit_wall_seconds)),
    LIBSTAT_GHC("hc_cpu_seconds", 6, get(profiler_cpu_seconds)),
    LIBSTAT_GHC("hc_wall_seconds", 6, get(profiler_wall_seconds)),
    LIBSTAT_GHC("total_cpu_seconds", 6, get(total_cpu_seconds)),
    LIBSTAT_GHC("total_wall_seconds", 6, get(total_wall_seconds)),
    LIBSTAT_GHC("major_gcs", 0, get(residency_sample_count)),
    LIBSTAT_GHC("allocated_bytes", 0, get(allocated_bytes)),
    LIBSTAT_GHC("max_live_bytes", 0, get(max_live_bytes)),
    LIBSTAT_GHC("max_large_objects_bytes", 0, get(large_max_live_bytes)),
    LIBSTAT_GHC("max_compact_bytes", 0, 0),
    LIBSTAT_GHC("max_slop_bytes", 0, get(max_slop_bytes)),
    LIBSTAT_GHC("max_mem_in_use_bytes", 0, get(max_rss_bytes)),
    LIBSTAT_GHC("cumulative_live_bytes", 0,
                std::round(get(average_live_bytes)) * get(residency_sample_count)),
    LIBSTAT_GHC("copied_bytes", 0, get(copied_bytes)),
    LIBSTAT_GHC("par_copied_bytes", 0, 0),
    LIBSTAT_GHC("cumulative_par_max_copied_bytes", 0, 0),
    LIBSTAT_GHC("cumulative_par_balanced_copied_bytes", 0, 0),
    LIBSTAT_GHC("fragmentation_bytes", 0, get(breakdown_retained_bytes)),
    LIBSTAT_GHC("alloc_rate", 0, get.or_none(alloc_bytes_per_second)),
    LIBSTAT_GHC("productivity_cpu_percent", 6, get.or_none(productivity_cpu)),
    LIBSTAT_GHC("productivity_wall_percent", 6, get.or_none(productivity_wall)),
    LIBSTAT_GHC("bound_task_count", 0, 1),
    LIBSTAT_GHC("sparks_count", 0, 0),
    LIBSTAT_GHC("sparks_converted", 0, 0),
    LIBSTAT_GHC("sparks_overflowed", 0, 0),
    LIBSTAT_GHC("sparks_dud ", 0, 0),
    LIBSTAT_GHC("sparks_gcd", 0, 0),
    LIBSTAT_GHC("sparks_fizzled", 0, 0),
    LIBSTAT_GHC("work_balance", 6, get.or_none(work_balance)),
    LIBSTAT_GHC("n_capabilities", 0, get(cpu_count)),
    LIBSTAT_GHC("task_count", 0, get(task_count)),
    LIBSTAT_GHC("peak_worker_count", 0, get(peak_task_count) - 1),
    LIBSTAT_GHC("worker_count", 0, get(task_count) - 1),
    LIBSTAT_GHC("gen_0_collections", 0, get(small_call_count)),
    LIBSTAT_GHC("gen_0_par_collections", 0, 0),
    LIBSTAT_GHC("gen_0_cpu_seconds", 6, get(small_cpu_seconds)),
    LIBSTAT_GHC("gen_0_wall_seconds", 6, get(small_wall_seconds)),
    LIBSTAT_GHC("gen_0_max_pause_seconds", 6, get.pause(small_max_pause_seconds, small_call_count)),
    LIBSTAT_GHC("gen_0_avg_pause_seconds", 6, get.pause(small_average_pause_seconds, small_call_count)),
    LIBSTAT_GHC("gen_1_collections", 0, get(large_call_count)),
    LIBSTAT_GHC("gen_1_par_collections", 0, 0),
    LIBSTAT_GHC("gen_1_cpu_seconds", 6, get(large_cpu_seconds)),
    LIBSTAT_GHC("gen_1_wall_seconds", 6, get(large_wall_seconds)),
    LIBSTAT_GHC("gen_1_max_pause_seconds", 6, get.pause(large_max_pause_seconds, large_call_count)),
    LIBSTAT_GHC("gen_1_avg_pause_seconds", 6, get.pause(large_average_pause_seconds, large_call_count)),
};

#undef LIBSTAT_GHC

}  // namespace

Number GhcSource::operator()(Figure figure) const {
  if (const auto& value = run_.figures[figure]) return *value;
  throw Error(fmt::format("{}: {} was not observed, which GHC's formats cannot say; the summary tells why",
                          run_.path, info(figure).key));
}

std::span<const GhcField> ghc_fields() {
  return kGhcFields;
}

Number ghc_value(const Run& run, std::string_view key) {
  const auto* field = std::find_if(std::begin(kGhcFields), std::end(kGhcFields),
                                   [key](const GhcField& candidate) { return candidate.key == key; });
  if (field == std::end(kGhcFields)) throw std::logic_error(fmt::format("no GHC field {}", key));
  return field->value(GhcSource(run));
}

}  // namespace libstat
