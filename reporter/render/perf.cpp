#include "reporter/render/perf.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "reporter/render/perf_counts.h"
#include "reporter/text/numbers.h"
#include "reporter/text/strings.h"

namespace libstat {
namespace {

constexpr std::string_view kNotCounted = "<not counted>";

struct PerfMetric {
  Number value = 0;
  std::string unit;
};

// perf gives task-clock over elapsed time, and every other event per second of task-clock.
std::optional<PerfMetric> perf_metric(const PerfEvent& event, Number value, const PerfCounts& counts) {
  if (event.figure == Figure::total_cpu_seconds) {
    if (counts.elapsed_seconds <= 0) return std::nullopt;
    return PerfMetric{value / counts.elapsed_seconds, "CPUs utilized"};
  }
  if (event.is_peak || counts.cpu_seconds() <= 0) return std::nullopt;
  PerfMetric rate{value * event.scale / counts.cpu_seconds(), "/sec"};
  for (const char* unit : {"K/sec", "M/sec", "G/sec"}) {
    if (rate.value > 1000) rate = {rate.value / 1000, unit};
  }
  return rate;
}

// Readers of both formats split at separators and know no quoting: even perf's JSON checker counts commas.
std::string escape_bytes(std::string_view text, std::string_view special, std::string_view prefix) {
  std::string escaped;
  for (const char byte : text) {
    const bool is_special = special.find(byte) != std::string_view::npos;
    escaped +=
        is_special ? fmt::format("{}{:02x}", prefix, static_cast<unsigned char>(byte)) : std::string(1, byte);
  }
  return escaped;
}

std::string json_thread_name(std::string_view name) {
  static const std::string kSpecial = [] {
    std::string bytes = "\",\\\x7f";
    for (char control = 0; control < ' '; control++) bytes += control;
    return bytes;
  }();
  return escape_bytes(valid_utf8(name), kSpecial, "\\u00");
}

std::string csv_thread_name(std::string_view name, const std::string& separator) {
  const std::string text = escape_bytes(printable(name), "\"" + separator, "\\x");
  return escape_bytes(text.substr(0, 1), "=+-@", "\\x") + text.substr(1);
}

std::string perf_line(const PerfCounts& counts, size_t index, const PerfOptions& options) {
  const PerfEvent& event = kPerfEvents[index];
  const std::optional<Number>& value = counts.values[index];
  const int decimals = !options.separator ? 6 : event.unit == "msec" ? 2 : 0;
  const Number scaled = value.value_or(0) * event.scale;
  const std::string count = !value ? std::string(kNotCounted)
                                   : fixed_text(event.unit == "ns" ? std::round(scaled) : scaled, decimals);
  const Number runtime_ns = !value ? 0 : event.unit == "ns" ? scaled : counts.cpu_seconds() * 1e9;
  const std::optional<PerfMetric> metric = value ? perf_metric(event, *value, counts) : std::nullopt;
  const std::string metric_unit = metric ? metric->unit : "";

  std::vector<std::string> fields;
  if (options.separator) {
    if (options.interval_ms) fields.push_back(fmt::format("{:16.9f}", counts.end_seconds));
    if (options.per_thread) fields.push_back(csv_thread_name(counts.thread, *options.separator));
    fields.insert(fields.end(),
                  {count, std::string(event.unit), std::string(event.name), fixed_text(runtime_ns), "100.00",
                   metric ? fixed_text(metric->value, 3) : "", metric_unit});
    return fmt::format("{}\n", fmt::join(fields, *options.separator));
  }
  std::string line = "{";
  if (options.interval_ms) line += fmt::format(R"("interval" : {:.9f}, )", counts.end_seconds);
  if (options.per_thread) line += fmt::format(R"("thread" : "{}", )", json_thread_name(counts.thread));
  return line + fmt::format(R"("counter-value" : "{}", "unit" : "{}", "event" : "{}", "event-runtime" : {}, )"
                            R"("pcnt-running" : 100.00, "metric-value" : "{}", "metric-unit" : "{}"}})"
                            "\n",
                            count, event.unit, event.name, fixed_text(runtime_ns),
                            fixed_text(metric ? metric->value : 0, 6), metric_unit);
}

std::string per_thread_lines(const Run& run, const PerfOptions& options) {
  const std::vector<PerfCounts> threads = perf_threads(run);
  std::string text;
  for (size_t i = 0; i < std::size(kPerfEvents); i++) {
    // A thread has no peak and no duration of its own, and its CPU time is not split.
    if (kPerfEvents[i].is_peak || kPerfEvents[i].unit == "ns") continue;
    for (const PerfCounts& thread : threads) text += perf_line(thread, i, options);
  }
  return text;
}

}  // namespace

std::string render_perf(const Run& run, const PerfOptions& options, std::vector<std::string>& remarks) {
  if (options.per_thread) {
    if (options.interval_ms) {
      remarks.emplace_back(
          "a trace has no timeline for each thread, so the finest true interval is the whole run");
    }
    return per_thread_lines(run, options);
  }
  const double wanted_seconds = options.interval_ms.value_or(0) / 1e3;
  const std::vector<PerfCounts> intervals =
      options.interval_ms ? perf_intervals(run, wanted_seconds) : std::vector{perf_totals(run)};
  std::string text;
  double longest_seconds = 0;
  for (const PerfCounts& counts : intervals) {
    longest_seconds = std::max(longest_seconds, counts.elapsed_seconds);
    for (size_t i = 0; i < std::size(kPerfEvents); i++) text += perf_line(counts, i, options);
  }
  if (options.interval_ms && longest_seconds > 1.5 * wanted_seconds) {
    remarks.push_back(fmt::format(
        "the trace's timeline is coarser than {} ms; these are its finest true intervals, up to {} long",
        *options.interval_ms, duration_text(longest_seconds)));
  }
  return text;
}

}  // namespace libstat
