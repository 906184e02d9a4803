#include "shim/timeline/timeline.h"

#include "shim/memory/residency.h"
#include "shim/platform/critical_section.h"
#include "shim/platform/descriptors.h"
#include "shim/platform/pages.h"
#include "shim/platform/per_image.h"
#include "shim/platform/seccomp.h"
#include "shim/platform/threading.h"
#include "shim/process/limits.h"
#include "shim/timeline/balance.h"
#include "shim/timeline/schedule.h"
#include "shim/timeline/series.h"
#include "shim/timeline/thread_usage.h"
#include "shim/timeline/usage.h"
#include "shim/trace/file.h"

namespace libstat::timeline {
namespace {

using format::kUnknown;

enum class Depth : uint8_t {
  counts,  // nothing from /proc
  regular,
  thorough,
  last,  // also every thread, however many
};

// The CPU time that one sample may take. A small process needs a tenth of it.
constexpr uint64_t kRegularSliceNs = 300 * kMicrosecond, kThoroughSliceNs = 600 * kMicrosecond;
// On a slow machine. A top cannot leave its work to a later sample.
constexpr uint64_t kLongestRegularSliceNs = 600 * kMicrosecond, kLongestThoroughSliceNs = 2 * kMillisecond;
// A thread that cannot sample in full leaves it to others for this long.
constexpr uint64_t kPatienceNs = 100 * kMillisecond;
constexpr uint64_t kNotableBufferBytes = 8 << 20;

struct TimelineState {
  Schedule schedule;
  TryLock lock;  // for the rest
  Series series;
  ThreadSweep sweep;
  ThreadDetails details;
  uint64_t first_peak_rss_bytes = 0;
};
LIBSTAT_PER_IMAGE constinit TimelineState state;

Footprint read_footprint() {
  rusage self{};
  Kernel::call(SYS_getrusage, RUSAGE_SELF, &self);
  return {static_cast<uint64_t>(self.ru_maxrss) << 10, (self.ru_minflt + self.ru_majflt) * page_bytes()};
}

uint64_t flushed_live_bytes() {
  return at_least_zero(load(trace::process->heap.live_bytes));
}

format::SampleRecord make_sample(const Totals& totals, const format::Residency& residency) {
  format::SampleRecord sample{};
  sample.residency = residency;
  sample.usage = read_usage(totals);
  sample.usage.time_ns = now_ns();
  sample.allocated_bytes = totals.allocated.bytes;
  sample.allocation_count = totals.allocated.count;
  sample.copied_bytes = totals.copied_bytes;
  sample.call_count = totals.call_count();
  sample.contended_count = totals.contended_count;
  sample.spin_count = totals.spin_count;
  sample.yield_count = totals.yield_count;
  sample.live_bytes = flushed_live_bytes();
  sample.slop_bytes = at_least_zero(load(trace::process->heap.slop_bytes));
  sample.min_live_bytes = sample.mean_live_bytes = sample.max_live_bytes = sample.live_bytes;
  return sample;
}

void update_process(const format::SampleRecord& sample, const Footprint& footprint) {
  format::ProcessRecord& process = *trace::process;
  raise_to(process.max_slop_bytes, sample.slop_bytes);
  process.sample_count++;
  if (seccomp::refused_a_call) trace::set_flag(format::kConfined);
  // The kernel's own peak starts afresh at a fork. After an exec it may be the last image's, until it rises.
  const bool is_own_peak =
      trace::identity.is_fork
          ? footprint.peak_rss_bytes != 0
          : state.first_peak_rss_bytes != 0 && footprint.peak_rss_bytes > state.first_peak_rss_bytes;
  if (sample.residency.rss_bytes == kUnknown && is_own_peak)
    store(process.max_rss_bytes, std::max(footprint.peak_rss_bytes, known_or_zero(process.max_rss_bytes)));
}

// Leaves the time and the cost of `sampled` to the caller. Returns the time spent on sharing, which has its
// own pace and must not put the next sample off.
uint64_t write_sample(const Totals& totals, Depth depth, Slice& slice, Schedule::Sampled& sampled) {
  const format::Residency residency =
      depth == Depth::counts ? unknown_residency(sampled.now_ns) : measure_residency(totals.allocated, slice);
  const uint64_t before_sharing_ns = slice.spent_ns();
  const format::Sharing sharing =
      residency.rss_bytes == kUnknown ? format::Sharing{}
      : depth != Depth::last && before_sharing_ns >= kThoroughSliceNs
          ? latest_sharing()
          : measure_sharing(sampled.footprint.faulted_bytes, state.first_peak_rss_bytes);
  format::SampleRecord sample = make_sample(totals, residency);
  sample.sharing = sharing;
  const uint64_t spent_ns = slice.spent_ns();
  sample.usage.profiler_ns += spent_ns;
  const LiveSpan span = close_live_span(sample.usage.time_ns);
  sample.min_live_bytes = std::min(span.min_bytes, sample.live_bytes);
  sample.mean_live_bytes = span.mean_bytes;
  sample.max_live_bytes = std::max(span.max_bytes, sample.live_bytes);
  update_process(sample, sampled.footprint);
  state.series.add(sample);
  state.schedule.widen_interval(state.series.spacing_ns());
  sampled.rss_bytes = known_or_zero(residency.rss_bytes);
  sampled.is_unfinished = sampled.rss_bytes != 0 && is_residency_unfinished();
  store(has_buffer_to_fill, known_or_zero(residency.untouched_bytes) >= kNotableBufferBytes);
  return left_of(spent_ns, before_sharing_ns);
}

void sample_process(Thread& thread, Depth depth) {
  // A vfork child shares our memory, but not our clocks.
  if (const int32_t pid = current_pid(); pid > 0 && pid != trace::identity.pid) return;
  const InsideScope inside(Inside::shim);
  if (depth == Depth::last) refresh_every_thread();
  Slice slice(depth >= Depth::thorough ? kThoroughSliceNs : kRegularSliceNs,
              depth >= Depth::thorough ? kLongestThoroughSliceNs : kLongestRegularSliceNs);
  Schedule::Sampled sampled{.now_ns = now_ns(), .footprint = read_footprint(), .is_unfinished = true};
  // A signal handler may have interrupted a flush.
  if (!inside.nested()) flush_balance(thread, sampled.now_ns);
  sampled.live_bytes = flushed_live_bytes();
  uint64_t sharing_ns = 0;
  if (depth == Depth::last) {
    sharing_ns = write_sample(sum_all_threads(), depth, slice, sampled);
  } else if (state.sweep.advance(slice)) {
    sharing_ns = write_sample(state.sweep.totals(), depth, slice, sampled);
  }
  if (depth == Depth::regular || depth == Depth::thorough) {
    state.details.advance(slice);
    if (!is_single_threaded()) trace::keep_headroom();
  }
  if (depth != Depth::counts) limits::record_if_due(sampled.now_ns);
  const uint64_t spent_ns = slice.spent_ns();
  thread.overhead.profiler_ns += spent_ns;
  sampled.cost_ns = left_of(spent_ns, sharing_ns);
  state.schedule.account(sampled);
}

// Another thread is sampling, and the exit will cut that short. This uses nothing that it may be changing.
void sample_apart() {
  refresh_every_thread();
  const format::SampleRecord sample = make_sample(sum_all_threads(), measure_rss());
  update_process(sample, read_footprint());
  Series().add(sample);
}

bool try_to_sample(Thread& thread, Depth depth) {
  return state.lock.run([&thread, depth] { sample_process(thread, depth); });
}

Chance chance_at(Occasion occasion, uint64_t now_ns, size_t releasing_bytes = 0) {
  return {occasion, now_ns, flushed_live_bytes(), at_least_zero(load(trace::process->heap.peak_bytes)),
          releasing_bytes};
}

void consider(Work& work, Occasion occasion, size_t releasing_bytes) {
  if (work.nested() || local.is_shared) return;
  Depth depth = Depth::counts;
  // Others may be waiting for the thread's lock, or for the descriptor that it would borrow.
  if (work.thread.sync.held_lock_count > 0 || is_descriptor_wanted(work.start_ns)) {
    if (work.start_ns < state.schedule.due_ns() + kPatienceNs) return;
  } else {
    const Verdict verdict =
        state.schedule.decide(chance_at(occasion, work.start_ns, releasing_bytes), read_footprint);
    if (verdict == Verdict::skip) return;
    depth = verdict == Verdict::thorough ? Depth::thorough : Depth::regular;
  }
  const uint64_t start_ns = now_ns();
  try_to_sample(work.thread, depth);
  // The sample has counted its own time.
  work.set_aside_ns += now_ns() - start_ns;
}

bool allows_farewell() {
  if (!state.schedule.allows_farewell(now_ns())) return false;
  take_precedence_for_descriptor();
  return true;
}

}  // namespace

void start(uint64_t now_ns) {
  const Footprint footprint = read_footprint();
  state.first_peak_rss_bytes = footprint.peak_rss_bytes;
  state.schedule.start(now_ns, flushed_live_bytes(), footprint);
  start_live_span(now_ns);
}

void offer(Work& work) {
  consider(work, Occasion::busy, 0);
}

void offer_before_release(Work& work, size_t bytes) {
  consider(work, Occasion::before_release, bytes);
}

void offer_after_child(Work& work) {
  consider(work, Occasion::after_child, 0);
}

void before_idling() {
  Thread* thread = sampling_thread();
  if (thread == nullptr) return;
  with_stack_room([thread] {
    Work work(*thread);
    if (thread->record->heap.balance.value() != thread->batch.flushed_bytes || has_unflushed_high(*thread))
      flush_balance(*thread, work.start_ns);
    consider(work, Occasion::before_idling, 0);
  });
}

void after_idling() {
  Thread* thread = sampling_thread();
  if (thread == nullptr || coarse_now_ns() < state.schedule.due_ns()) return;
  with_stack_room([thread] {
    Work work(*thread);
    offer(work);
  });
}

void offer_farewell(Thread& thread) {
  if (allows_farewell()) try_to_sample(thread, Depth::thorough);
}

void offer_before_exec(Thread& thread) {
  const bool is_passing_fork = trace::identity.is_fork && trace::process->sample_count == 0 &&
                               now_ns() < trace::process->at_load.time_ns + Schedule::kFirstIntervalNs;
  if (allows_farewell()) try_to_sample(thread, is_passing_fork ? Depth::counts : Depth::last);
}

void sample_at_exit(Thread& thread) {
  take_precedence_for_descriptor();
  if (!try_to_sample(thread, Depth::last)) critical_section([] { sample_apart(); });
}

}  // namespace libstat::timeline
