#include "shim/timeline/timeline.h"

#include <cstdlib>

#include "shim/memory/residency.h"
#include "shim/platform/budget.h"
#include "shim/platform/descriptors.h"
#include "shim/platform/lock.h"
#include "shim/platform/pages.h"
#include "shim/platform/seccomp.h"
#include "shim/platform/signals.h"
#include "shim/timeline/balance.h"
#include "shim/timeline/usage.h"
#include "shim/trace/file.h"

namespace libstat::timeline {
namespace {

using format::kUnknown;
using format::SampleRecord;

constexpr size_t kMaxSamples = 512;
constexpr uint64_t kFirstIntervalNs = 10 * kMillisecond;
// Less growth than this is not worth a sample of its own.
constexpr uint64_t kLeastGrowthBytes = 1 << 20;
constexpr uint64_t kNotableBufferBytes = 8 << 20;

// Up to this RSS, the regular samples and the last one are enough.
constexpr uint64_t kBareProcessBytes = 3 << 20;

struct State {
  Lock lock;
  Budget<400, 2 * kMillisecond> budget;
  uint64_t interval_ns = 0, due_ns = 0, look_due_ns = 0, child_due_ns = 0, thorough_due_ns = 0;
  uint64_t sampled_live_bytes = 0;  // the highest
  int64_t turned_peak_bytes = 0;
  // At the last sample.
  uint64_t page_faults = 0, kernel_peak_bytes = 0, live_bytes = 0;
  size_t used_count = 0, record_count = 0;
};
constinit State state;
LIBSTAT_BUFFER SampleRecord* samples[kMaxSamples];  // in order of time; those past used_count are free
enum class Depth { without_proc, regular, last };

void rewrite(SampleRecord& record, SampleRecord sample) {
  const uint64_t time_ns = sample.usage.time_ns;
  store(record.usage.time_ns, 0);
  keep_order();
  sample.header = record.header;
  sample.usage.time_ns = 0;
  record = sample;
  store(record.usage.time_ns, time_ns);
}

void merge_into(SampleRecord& later, SampleRecord& earlier, uint64_t start_ns) {
  const __uint128_t earlier_ns = earlier.usage.time_ns - start_ns;
  const __uint128_t later_ns = later.usage.time_ns - earlier.usage.time_ns + 1;
  later.min_live_bytes = std::min(later.min_live_bytes, earlier.min_live_bytes);
  later.max_live_bytes = std::max(later.max_live_bytes, earlier.max_live_bytes);
  later.mean_live_bytes =
      (earlier.mean_live_bytes * earlier_ns + later.mean_live_bytes * later_ns) / (earlier_ns + later_ns);
  // Adding one puts kUnknown below every real size.
  if (earlier.residency.rss_bytes + 1 > later.residency.rss_bytes + 1) {
    SampleRecord merged = later;
    merged.residency = earlier.residency;
    rewrite(later, merged);
  }
  store(earlier.usage.time_ns, 0);
}

void halve() {
  uint64_t start_ns = trace::process->at_load.time_ns;
  const size_t kept = state.used_count / 2;
  for (size_t i = 0; i < kept; i++) {
    merge_into(*samples[2 * i + 1], *samples[2 * i], start_ns);
    std::swap(samples[i], samples[2 * i + 1]);
    start_ns = samples[i]->usage.time_ns;
  }
  if (state.used_count % 2 != 0) std::swap(samples[kept], samples[state.used_count - 1]);
  state.used_count -= kept;
  state.interval_ns = std::max(state.interval_ns, (start_ns - trace::process->at_load.time_ns) / kept);
}

SampleRecord* next_record() {
  if (state.used_count == state.record_count && state.record_count < kMaxSamples) {
    if (auto* record = trace::add<SampleRecord>(); record != nullptr) {
      trace::commit(*record);
      samples[state.record_count++] = record;
    }
  }
  if (state.used_count == state.record_count && state.used_count >= 2) halve();
  return state.used_count < state.record_count ? samples[state.used_count++] : nullptr;
}

void refresh_threads(uint64_t start_ns, Depth depth) {
  const bool thorough =
      depth == Depth::last || (depth == Depth::regular && start_ns >= state.thorough_due_ns);
  for (const Thread* thread = load(all_threads); thread != nullptr; thread = thread->next) {
    refresh_thread(*thread, thorough, text_buffer);
  }
  if (thorough) state.thorough_due_ns = start_ns + std::min(1000 * (now_ns() - start_ns), 10 * kSecond);
}

void fill(SampleRecord& sample, uint64_t time_ns, Depth depth) {
  format::ProcessRecord& process = *trace::process;
  Totals totals;
  sample.usage = read_usage(totals);
  sample.residency = depth == Depth::without_proc ? unknown_residency(time_ns)
                                                  : measure_residency(time_ns, totals.allocated);
  sample.usage.time_ns = now_ns();
  sample.allocated_bytes = totals.allocated.bytes;
  sample.allocation_count = totals.allocated.count;
  sample.copied_bytes = totals.copied_bytes;
  sample.call_count = totals.call_count;
  sample.contended_count = totals.contended_count;
  sample.spin_count = totals.spin_count;
  sample.yield_count = totals.yield_count;
  sample.live_bytes = std::max<int64_t>(0, load(process.heap.live_bytes));
  sample.slop_bytes = std::max<int64_t>(0, load(process.heap.slop_bytes));
  const LiveSpan span = close_live_span(sample.usage.time_ns);
  sample.min_live_bytes = std::min(span.min_bytes, sample.live_bytes);
  sample.mean_live_bytes = span.mean_bytes;
  sample.max_live_bytes = std::max(span.max_bytes, sample.live_bytes);
  raise_to(process.max_slop_bytes, sample.slop_bytes);
  process.sample_count++;
  if (seccomp::refused_a_call) trace::set_flag(format::kConfined);
}

struct KernelView {
  uint64_t page_faults, peak_bytes;
};

KernelView ask_kernel() {
  rusage self{};
  Kernel::call(SYS_getrusage, RUSAGE_SELF, &self);
  return {static_cast<uint64_t>(self.ru_minflt + self.ru_majflt), static_cast<uint64_t>(self.ru_maxrss)
                                                                      << 10};
}

void take_sample(Work& work, Depth depth = Depth::regular) {
  const bool last = depth != Depth::regular;
  if (work.nested() || (!last && DescriptorLoan::would_intrude())) return;
  const SignalsBlocked blocked;
  const Holding holding(state.lock, last ? 100 * kMillisecond : 0);
  // A vfork child shares our memory, but not our clocks.
  const int32_t pid = current_pid();
  if (!holding || (pid > 0 && pid != trace::identity.pid)) return;
  const uint64_t start_ns = now_ns();
  const uint64_t start_cpu_ns = cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID);
  flush_balance(work.thread, start_ns);
  refresh_threads(start_ns, depth);

  static SampleRecord sample;
  fill(sample, start_ns, depth);
  const KernelView kernel = ask_kernel();
  // The kernel's own peak starts afresh at a fork. After an exec it may be the last image's, until it rises.
  const bool is_own_peak = trace::process->forked_from_id != 0
                               ? kernel.peak_bytes != 0
                               : state.kernel_peak_bytes != 0 && kernel.peak_bytes > state.kernel_peak_bytes;
  if (sample.residency.rss_bytes == kUnknown && is_own_peak) {
    store(trace::process->max_rss_bytes, kernel.peak_bytes);
  }
  state.live_bytes = sample.live_bytes;
  const uint64_t untouched_bytes = sample.residency.untouched_bytes;
  store(has_buffer_to_fill, untouched_bytes != kUnknown && untouched_bytes >= kNotableBufferBytes);
  state.page_faults = kernel.page_faults;
  state.kernel_peak_bytes = std::max(state.kernel_peak_bytes, kernel.peak_bytes);
  state.sampled_live_bytes = std::max(state.sampled_live_bytes, sample.live_bytes);

  const uint64_t elapsed_ns = now_ns() - start_ns;
  const uint64_t cost_ns = std::min(elapsed_ns, cpu_clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns);
  work.set_aside_ns += elapsed_ns;
  work.thread.overhead.profiler_ns += cost_ns;
  sample.usage.profiler_ns += cost_ns;
  if (SampleRecord* record = next_record(); record != nullptr) rewrite(*record, sample);
  state.budget.spend(start_ns, cost_ns);
  // Regular samples leave half the budget to those that catch a top.
  store(state.due_ns, start_ns + std::max(state.interval_ns, 800 * cost_ns));
  store(state.child_due_ns, start_ns + std::max(kFirstIntervalNs / 2, 50 * cost_ns));
}

bool is_far_from_last_sample() {
  const auto sampled_bytes = static_cast<int64_t>(load(state.live_bytes));
  return std::abs(load(trace::process->heap.live_bytes) - sampled_bytes) >
         sampled_bytes / 8 + int64_t{kLeastGrowthBytes};
}

}  // namespace

void start(uint64_t now_ns) {
  state = {};
  state.budget.start(now_ns, 200 * kMicrosecond);
  state.interval_ns = kFirstIntervalNs;
  state.due_ns = state.thorough_due_ns = now_ns + kFirstIntervalNs;
  state.child_due_ns = now_ns + kFirstIntervalNs / 2;
  state.sampled_live_bytes = state.live_bytes = trace::process->inherited_bytes;
  const KernelView kernel = ask_kernel();
  state.page_faults = kernel.page_faults;
  state.kernel_peak_bytes = kernel.peak_bytes;
  highest_rss_bytes = 0;
  start_live_span(now_ns);
}

bool may_be_due() {
  return coarse_now_ns() >= load(state.due_ns);
}

void sample_if_due(Work& work) {
  if (work.start_ns >= load(state.due_ns)) take_sample(work);
}

void sample_if_grown(Work& work) {
  const uint64_t sampled_bytes = load(state.sampled_live_bytes);
  if (load(trace::process->heap.live_bytes) >=
      static_cast<int64_t>(sampled_bytes + sampled_bytes / 4 + kLeastGrowthBytes)) {
    return take_sample(work);
  }
  sample_if_due(work);
}

void sample_if_higher(Work& work, size_t releasing_bytes) {
  const uint64_t highest_bytes = std::max(load(highest_rss_bytes), kBareProcessBytes);
  const uint64_t step_bytes = std::max(highest_bytes / 32, kLeastGrowthBytes);
  // The heap has turned down from a new peak, so this may be the last chance to see it.
  const format::HeapTotals& heap = trace::process->heap;
  const int64_t peak_bytes = load(heap.peak_bytes);
  const bool has_turned = peak_bytes > load(state.turned_peak_bytes) + peak_bytes / 32 &&
                          load(heap.live_bytes) < peak_bytes - peak_bytes / 64;
  if (has_turned) store(state.turned_peak_bytes, peak_bytes);
  const bool has_credit = state.budget.credit_ns(work.start_ns) > 0;
  if (!has_turned && work.start_ns < load(state.look_due_ns) &&
      releasing_bytes < (has_credit ? 1 : 8) * step_bytes) {
    return sample_if_due(work);
  }
  const KernelView kernel = ask_kernel();
  const uint64_t cost_ns = work.elapsed_ns();
  state.budget.spend(work.start_ns, std::min(cost_ns, 5 * kMicrosecond));
  store(state.look_due_ns, work.start_ns + std::min(500 * cost_ns, 2 * kMillisecond));
  // Faults tell of growth that the kernel's peak hides, when that is from before an exec.
  const bool is_hidden =
      state.kernel_peak_bytes > highest_bytes + step_bytes && kernel.peak_bytes <= state.kernel_peak_bytes;
  const uint64_t faulted_bytes = (kernel.page_faults - load(state.page_faults)) * page_bytes();
  const uint64_t risen_bytes = kernel.peak_bytes - std::min(kernel.peak_bytes, highest_bytes);
  // Each real rise is a fixed share, so there are few of them, and they need no budget.
  const bool has_risen = !is_hidden && kernel.peak_bytes > load(state.kernel_peak_bytes) &&
                         risen_bytes >= (has_credit || has_turned ? 1 : 3) * step_bytes;
  if (has_risen || (has_credit && faulted_bytes >= step_bytes)) return take_sample(work);
  sample_if_due(work);
}

void offer(Work& work) {
  sample_if_grown(work);
}

void offer_before_release(Work& work, size_t bytes) {
  sample_if_higher(work, bytes);
}

void before_idling() {
  Thread* thread = sampling_thread();
  if (thread == nullptr) return;
  const bool has_moved =
      thread->record->heap.balance.value() != thread->batch.flushed_bytes || has_unflushed_high(*thread);
  const bool has_shifted = is_far_from_last_sample();
  if (!has_moved && !has_shifted && now_ns() < load(state.look_due_ns)) return;
  Work work(*thread);
  if (has_moved) flush_balance(*thread, work.start_ns);
  // Otherwise the timeline could not tell the level at which the process slept from one that it passed
  // through.
  if (has_shifted && state.budget.credit_ns(work.start_ns) > -int64_t{kMillisecond}) return take_sample(work);
  sample_if_higher(work, 0);
}

void after_idling() {
  Thread* thread = sampling_thread();
  if (thread == nullptr || !may_be_due()) return;
  Work work(*thread);
  sample_if_due(work);
}

void after_reading() {
  constexpr uint64_t kStackBytes = 16 << 10;
  if (local.thread->record == nullptr) return;
  const bool has_room = is_on_own_stack(address_of(__builtin_frame_address(0)), kStackBytes);
  if (has_room && load(trace::header->process_count) > 1) after_idling();
}

void sample_after_child(Work& work) {
  if (work.start_ns < load(state.child_due_ns)) return;
  // These have a limit of their own, and must not starve the samples that catch a top.
  const auto budget = state.budget;
  take_sample(work);
  state.budget = budget;
}

void sample_last(Work& work) {
  take_sample(work, Depth::last);
}

void sample_before_exec(Work& work) {
  const format::ProcessRecord& process = *trace::process;
  const bool is_passing_fork = process.forked_from_id != 0 && process.sample_count == 0 &&
                               work.start_ns < process.at_load.time_ns + kFirstIntervalNs;
  take_sample(work, is_passing_fork ? Depth::without_proc : Depth::last);
}

}  // namespace libstat::timeline
