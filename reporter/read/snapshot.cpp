#include "reporter/read/snapshot.h"

#include <algorithm>
#include <utility>

namespace libstat {
namespace {

// Whether each 64-bit field is small enough, taken as signed: that lets kUnknown pass too.
template <class Fields>
bool in_range(const Fields& fields) {
  constexpr auto kLargest = static_cast<int64_t>(kLargestValue);
  const auto words = std::bit_cast<std::array<int64_t, sizeof(Fields) / sizeof(int64_t)>>(fields);
  return std::all_of(words.begin(), words.end(),
                     [](int64_t word) { return word >= -kLargest && word <= kLargest; });
}

template <class... Values>
bool are_counts(Values... values) {
  return ((values <= kLargestValue) && ...);
}

template <class... Values>
bool are_counts_or_unknown(Values... values) {
  return ((values <= kLargestValue || values == format::kUnknown) && ...);
}

template <class Fields>
bool all_counts(const Fields& fields, bool allow_unknown = false) {
  const auto words = std::bit_cast<std::array<uint64_t, sizeof(Fields) / sizeof(uint64_t)>>(fields);
  return std::all_of(words.begin(), words.end(), [=](uint64_t word) {
    return allow_unknown ? are_counts_or_unknown(word) : are_counts(word);
  });
}

bool is_sync_kind(format::SyncKind kind) {
  return static_cast<size_t>(kind) < format::kSyncKindCount;
}

bool is_sound_usage(const format::Usage& usage) {
  return are_counts(usage.time_ns) && all_counts(usage, true);
}

bool is_sound_estimate(const format::Estimate& estimate) {
  // Rounding can leave a variance a little below zero once its blocks are freed.
  return are_counts(estimate.value) && estimate.variance > -1e40 && estimate.variance < 1e40;
}

bool fits_its_class(const format::Tally& tally, size_t size_class) {
  if (!all_counts(tally)) return false;
  if (tally.count == 0 || size_class == 0) return tally.bytes == 0;
  const auto mean_class = static_cast<size_t>(std::bit_width(tally.bytes / tally.count));
  return std::min(mean_class, format::kClassCount - 1) == size_class;
}

bool is_sound_thread(const format::ThreadRecord& thread) {
  const format::HeapCounters& heap = thread.heap;
  const format::EarlierThreads& earlier = thread.earlier;
  for (size_t size_class = 0; size_class < format::kClassCount; size_class++) {
    if (!fits_its_class(heap.sizes.settled[size_class], size_class)) return false;
  }
  return in_range(std::array{heap.balance.value(), heap.balance.room, heap.slop_bytes,
                             heap.slop_at_limit_bytes}) &&
         are_counts(static_cast<uint64_t>(heap.frees.value()), heap.copied_bytes, heap.resize_count,
                    heap.large_call_count, thread.start_ns, thread.end_ns, thread.waiting_since_ns,
                    earlier.thread_count, earlier.copied_bytes, earlier.freed.count) &&
         is_sync_kind(thread.waiting_kind) && all_counts(thread.sync) && all_counts(thread.usage, true) &&
         all_counts(earlier.allocated) && in_range(earlier.freed) && all_counts(earlier.sync) &&
         all_counts(earlier.usage, true);
}

// A copy takes time, and far longer if the reader is preempted. The one that the fewest calls fell in is
// kept.
constexpr int kMostCopies = 16;
constexpr uint64_t kFewBlurredCalls = 2;
constexpr uint64_t kBlurOfAThreadChange = 1 << 20;

struct ThreadsCopy {
  std::vector<format::ThreadRecord> threads;
  format::HeapTotals earlier_heap{}, heap{};
  uint64_t blurred_calls = 0;  // made while it was taken
};

ThreadsCopy copy_threads(const format::ProcessRecord* process, ThreadSources sources) {
  ThreadsCopy copy;
  copy.threads.reserve(sources.size());
  for (const format::ThreadRecord* source : sources) {
    copy.threads.push_back(snapshot<format::ThreadRecord>(source));
    copy.threads.back().heap.frees = source->heap.frees.load();
  }
  // The balances are read close together, so that their sum is nearly of one moment.
  copy.earlier_heap = snapshot<format::HeapTotals>(&process->heap);
  for (size_t i = 0; i < sources.size(); i++) copy.threads[i].heap.balance = sources[i]->heap.balance.load();
  copy.heap = snapshot<format::HeapTotals>(&process->heap);
  for (size_t i = 0; i < sources.size(); i++) {
    format::ThreadRecord& thread = copy.threads[i];
    const format::SizeCounters earlier_sizes = std::exchange(thread.heap.sizes, {});
    for (size_t size_class = 0; size_class < format::kClassCount; size_class++) {
      const format::Tally tally = sources[i]->heap.sizes.total_while_running(size_class);
      thread.heap.sizes.settled[size_class] = tally;
      copy.blurred_calls += tally.count - std::min(tally.count, earlier_sizes.total(size_class).count);
    }
    copy.blurred_calls += static_cast<uint64_t>(sources[i]->heap.frees.load().value()) -
                          static_cast<uint64_t>(thread.heap.frees.value());
    if (__atomic_load_n(&sources[i]->tid, __ATOMIC_ACQUIRE) != thread.tid) {
      copy.blurred_calls += kBlurOfAThreadChange;
    }
  }
  return copy;
}

}  // namespace

std::optional<format::SampleRecord> snapshot_sample(const format::SampleRecord* source) {
  const auto sample = snapshot<format::SampleRecord>(source);
  const uint64_t time_ns = sample.usage.time_ns;
  if (time_ns == 0 || time_ns != snapshot<uint64_t>(&source->usage.time_ns)) return std::nullopt;
  return sample;
}

size_t snapshot_threads(Image& image, const format::ProcessRecord* process, ThreadSources threads) {
  ThreadsCopy best = copy_threads(process, threads);
  for (int tries = 1; tries < kMostCopies && best.blurred_calls > kFewBlurredCalls; tries++) {
    ThreadsCopy next = copy_threads(process, threads);
    if (next.blurred_calls < best.blurred_calls) best = std::move(next);
  }
  image.threads = std::move(best.threads);
  image.earlier_heap = best.earlier_heap;
  image.process.heap = best.heap;
  return std::erase_if(image.threads, [](const auto& thread) { return !is_sound_thread(thread); });
}

size_t snapshot_thread_locks(Image& image, std::span<const format::ThreadLocksRecord* const> sources) {
  std::vector<format::ThreadLocksRecord>& copies = image.thread_locks;
  for (const auto* source : sources) copies.push_back(snapshot<format::ThreadLocksRecord>(source));
  for (size_t i = 0; i < sources.size(); i++) {
    if (snapshot<uint64_t>(&sources[i]->wait.since_ns) != copies[i].wait.since_ns) copies[i].wait = {};
  }
  return std::erase_if(copies, [](const format::ThreadLocksRecord& copy) {
    return !is_sync_kind(copy.wait.kind) || !are_counts(copy.wait.since_ns);
  });
}

bool is_sound(const format::ProcessRecord& record) {
  const format::HeapTotals& heap = record.heap;
  return record.pid > 0 && record.at_load.time_ns != 0 && record.stack_mode <= format::StackMode::interval &&
         record.ending <= format::Ending::exited && is_sound_usage(record.at_load) &&
         is_sound_usage(record.at_main) && is_sound_usage(record.at_exit) && all_counts(record.lost) &&
         in_range(heap) && are_counts(heap.peak_ns, heap.slack_bytes, heap.max_slack_bytes) &&
         are_counts(record.inherited_bytes, record.sample_count) &&
         are_counts_or_unknown(record.inherited_slop_bytes, record.max_slop_bytes, record.max_rss_bytes,
                               record.max_small_pause_ns, record.max_large_pause_ns);
}

bool is_sound(const format::SampleRecord& record) {
  return is_sound_usage(record.usage) && all_counts(record.residency, true) && all_counts(record.sharing) &&
         are_counts(record.allocated_bytes, record.allocation_count, record.copied_bytes, record.call_count,
                    record.contended_count, record.spin_count, record.yield_count, record.live_bytes,
                    record.min_live_bytes, record.mean_live_bytes, record.max_live_bytes) &&
         are_counts_or_unknown(record.slop_bytes);
}

bool is_sound(const format::ChildRecord& record) {
  return record.event <= format::ChildEvent::signalled && record.pid >= 0 &&
         are_counts(record.start_ns, record.end_ns) &&
         are_counts_or_unknown(record.user_ns, record.system_ns, record.max_rss_bytes, record.page_faults,
                               record.context_switches);
}

bool is_sound(const format::WaitTotalsRecord& record) {
  return all_counts(record.all) && all_counts(record.unrecorded) &&
         are_counts(record.max_rss_bytes, record.unrecorded_count, record.unrecorded_failed_count);
}

bool is_sound(const format::SiteRecord& record) {
  const std::array estimates{record.allocated_bytes,    record.allocation_count, record.live_bytes,
                             record.live_at_peak_bytes, record.slop_bytes,       record.short_lived_count,
                             record.live_count};
  return are_counts(record.sample_count) && record.changed_tick <= kLargestValue / format::kTickNs &&
         std::all_of(estimates.begin(), estimates.end(), is_sound_estimate);
}

bool is_sound(const format::SamplingRecord& record) {
  return are_counts(record.start_ns);
}

bool is_sound(const format::SiteHistoryRecord& record) {
  return record.site_id <= UINT32_MAX;
}

bool is_sound(const format::LimitsRecord& record) {
  return record.millicpus != 0;
}

bool is_sound(const format::ShadowRecord& record) {
  return record.encoding == format::ShadowEncoding::chunks ||
         record.encoding == format::ShadowEncoding::sized;
}

bool is_sound(const format::MappingSiteRecord& record) {
  return are_counts(record.call_count, record.total_bytes, record.mapped_bytes) &&
         are_counts_or_unknown(record.resident_bytes);
}

bool is_sound(const format::ModuleRangeRecord& record) {
  return record.start <= record.end;
}

bool is_sound(const format::ScanRecord& record) {
  return are_counts(record.time_ns, record.pause_ns, record.unreachable_bytes,
                    record.unreachable_block_count);
}

bool is_sound(const format::ScanSite& site) {
  return are_counts(site.sample_count) && is_sound_estimate(site.bytes) &&
         is_sound_estimate(site.block_count);
}

bool is_sound(const format::LockRecord& record) {
  return is_sync_kind(record.kind) && are_counts(record.wait_count, record.wait_ns, record.max_wait_ns);
}

bool is_sound(const format::LockOriginRecord& record) {
  return is_sync_kind(record.kind);
}

bool is_sound(const format::WaitSiteRecord& record) {
  return is_sync_kind(record.kind) && record.role <= format::WaitRole::holder_below &&
         are_counts(record.count, record.wait_ns);
}

}  // namespace libstat
