#include "reporter/model/describe.h"

namespace libstat {
namespace {

using enum Figure;

void count_heap_calls(const Image& image, Process& process) {
  Figures& figures = process.figures;
  Number resizes = 0;
  for (const format::ThreadRecord& thread : image.threads) {
    const format::Tally allocated = allocated_by(thread);
    add_to(figures[allocated_bytes], allocated.bytes);
    add_to(figures[allocation_count], allocated.count);
    add_to(figures[free_count], thread.heap.frees.value());
    add_to(figures[copied_bytes], thread.heap.copied_bytes);
    add_to(figures[large_call_count], thread.heap.large_call_count);
    resizes += thread.heap.resize_count;
  }
  const Number calls = *figures[allocation_count] + *figures[free_count] - resizes;
  figures[small_call_count] = excess(calls, figures[large_call_count]);
  figures[small_max_pause_seconds] = ns_to_seconds(if_known(image.process.max_small_pause_ns));
  figures[large_max_pause_seconds] = ns_to_seconds(if_known(image.process.max_large_pause_ns));

  for (size_t size_class = 0; size_class < format::kClassCount; size_class++) {
    const uint64_t end_bytes = uint64_t{1} << size_class;
    SizeClass sizes{end_bytes / 2, end_bytes - 1};
    if (size_class + 1 == format::kClassCount) sizes.max_bytes.reset();
    for (const format::ThreadRecord& thread : image.threads) {
      sizes.allocation_count += thread.heap.sizes.settled[size_class].count;
      sizes.allocated_bytes += thread.heap.sizes.settled[size_class].bytes;
    }
    if (sizes.allocation_count > 0) process.sizes.push_back(sizes);
  }
}

Number present_live_bytes(const Evidence& evidence) {
  const Image& image = evidence.image;
  Number live = image.process.inherited_bytes;
  for (const format::ThreadRecord& thread : image.threads) live += thread.heap.balance.value();
  if (evidence.lifetime.live && image.process.thread_count > 1) {
    // The balances were read one after another, while blocks passed between their threads.
    const format::HeapTotals& before = image.earlier_heap;
    const format::HeapTotals& after = image.process.heap;
    const Number slack = std::max(before.slack_bytes, after.slack_bytes);
    live = std::clamp(live, std::min(before.live_bytes, after.live_bytes) - slack,
                      std::max(before.live_bytes, after.live_bytes) + slack);
  }
  return std::max<Number>(live, 0);
}

// HeapCounters has the formulas.
void find_heap_peak(const Evidence& evidence, Figures& figures) {
  const format::ProcessRecord& record = evidence.image.process;
  const Number live = *figures[end_live_bytes];
  Number slop = if_known(record.inherited_slop_bytes).value_or(0);
  for (const format::ThreadRecord& thread : evidence.image.threads) slop += thread.heap.slop_bytes;

  Number peak = std::max<Number>(record.heap.peak_bytes, record.inherited_bytes);
  Number slop_at_peak = record.heap.slop_at_peak_bytes;
  uint64_t peak_ns = record.heap.peak_ns;
  for (const format::ThreadRecord& thread : evidence.image.threads) {
    const Number own_peak = live + std::max<int64_t>(thread.heap.balance.room, 0);
    if (own_peak <= peak) continue;
    peak = own_peak;
    slop_at_peak = slop - thread.heap.slop_bytes + thread.heap.slop_at_limit_bytes;
    peak_ns = evidence.image.samples.empty() ? 0 : evidence.image.samples.back().usage.time_ns;
  }
  for (const format::SampleRecord& sample : evidence.image.samples) {
    if (sample.max_live_bytes >= peak) peak_ns = std::min(peak_ns, sample.usage.time_ns);
  }
  figures[max_live_bytes] = peak;
  figures[max_live_error_bytes] = record.heap.max_slack_bytes;
  figures[max_live_at_seconds] = evidence.seconds_at(peak_ns);
  figures[large_max_live_bytes] = std::clamp<Number>(record.heap.max_large_live_bytes, 0, peak);
  if (!evidence.has_flag(format::kSlopUnknown)) {
    figures[max_slop_bytes] = std::max({if_known(record.max_slop_bytes).value_or(0), slop_at_peak, slop});
  }
}

}  // namespace

format::Tally allocated_by(const format::ThreadRecord& thread) {
  format::Tally sum{};
  for (const format::Tally& tally : thread.heap.sizes.settled) {
    sum.count += tally.count;
    sum.bytes += tally.bytes;
  }
  return sum;
}

void describe_heap(const Evidence& evidence, Process& process) {
  const Image& image = evidence.image;
  const auto has_allocated = [](const format::ThreadRecord& thread) {
    return allocated_by(thread).count > 0;
  };
  if (image.threads.empty() || (evidence.has_flag(format::kOwnMalloc) &&
                                std::none_of(image.threads.begin(), image.threads.end(), has_allocated))) {
    return;
  }
  count_heap_calls(image, process);
  Figures& figures = process.figures;
  figures[inherited_bytes] = image.process.inherited_bytes;
  process.inherited_slop_bytes = known_count(image.process.inherited_slop_bytes).value_or(0);
  const Number ever_live = *figures[inherited_bytes] + *figures[allocated_bytes];
  figures[end_live_bytes] = std::min(present_live_bytes(evidence), ever_live);
  figures[freed_bytes] = ever_live - *figures[end_live_bytes];
  figures[residency_sample_count] = image.process.sample_count;
  find_heap_peak(evidence, figures);
}

}  // namespace libstat
