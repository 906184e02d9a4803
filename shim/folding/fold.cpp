#include "shim/folding/fold.h"

#include <sys/wait.h>

#include "shim/folding/slots.h"
#include "shim/platform/arithmetic.h"
#include "shim/trace/records.h"

namespace libstat::folding {
namespace {

using format::FoldedPeriod;
using format::FoldedTotals;
using format::KernelTotals;

constexpr uint64_t KernelTotals::*kKernelFields[] = {&KernelTotals::cpu_ns, &KernelTotals::system_ns,
                                                     &KernelTotals::page_faults,
                                                     &KernelTotals::context_switches};

// Each size is checked against what is mapped, since the file may hold anything.
template <class Record, class Visit>
void for_each(std::span<const trace::Extent> extents, Visit visit) {
  for (const trace::Extent& extent : extents) {
    for (size_t offset = sizeof(format::ExtentHeader); offset < extent.bytes();) {
      auto* record = reinterpret_cast<format::RecordHeader*>(reinterpret_cast<char*>(extent.header) + offset);
      const size_t bytes = load(record->size_bytes);
      if (bytes == 0 || bytes > extent.bytes() - offset || bytes % format::kRecordAlignment != 0) break;
      if (record->kind == Record::kKind && bytes >= sizeof(Record)) visit(*reinterpret_cast<Record*>(record));
      offset += bytes;
    }
  }
}

void raise(uint64_t& highest, uint64_t value) {
  highest = std::max(highest, known_or_zero(value));
}

void add_period(FoldedPeriod& sum, const FoldedPeriod& part) {
  sum.allocated_bytes += part.allocated_bytes;
  sum.allocation_count += part.allocation_count;
  sum.cpu_ns += part.cpu_ns;
  raise(sum.max_live_bytes, part.max_live_bytes);
  sum.live_byte_seconds += part.live_byte_seconds;
  sum.private_byte_seconds += part.private_byte_seconds;
}

void double_periods(FoldedTotals& totals) {
  for (size_t i = 0; i < FoldedTotals::kPeriodCount; i += 2) {
    FoldedPeriod merged = std::exchange(totals.periods[i], {});
    add_period(merged, std::exchange(totals.periods[i + 1], {}));
    totals.periods[i / 2] = merged;
  }
  totals.doubling_count++;
}

// One process, over all its images.
class Folder {
 public:
  explicit Folder(FoldedTotals& totals) : totals_(totals) {}

  void add_image(std::span<const trace::Extent> extents) {
    totals_.last_image_id = extents.front().header->process_id;
    const format::ProcessRecord* process = nullptr;
    for_each<format::ProcessRecord>(extents, [&](const auto& record) { process = &record; });
    if (process == nullptr) return;
    add_process(*process);
    add_threads(extents, *process);
    add_samples(extents, *process);
    add_children(extents);
  }

  // False if the process is to be kept.
  bool finish(const format::ChildRecord& wait) {
    if (last_ == nullptr) return true;
    std::optional<int> status;
    if (last_->ending == format::Ending::exited) status = W_EXITCODE(last_->exit_status & 0xff, 0);
    if (wait.pid == last_->pid && wait.end_ns >= start_ns_) {
      status = wait.wait_status;
      add_wait(wait);
    }
    totals_.process_count++;
    totals_.failed_count += status != 0 ? 1 : 0;
    totals_.unrecorded_count += calls_exec_ ? 1 : 0;
    totals_.thread_count++;
    add_counts(totals_.kernel, kernel_);
    add_counts(totals_.kernel, unrecorded_);
    raise(totals_.max_rss_bytes, rss_bytes_);
    life_.cpu_ns = kernel_.cpu_ns + unrecorded_.cpu_ns;
    add_to_periods();
    const bool is_heavy =
        keeps_heavy({life_.max_live_bytes, life_.allocated_bytes, rss_bytes_, kernel_.cpu_ns});
    return !is_heavy && !keeps_failure(status);
  }

 private:
  void add_process(const format::ProcessRecord& process) {
    if (last_ == nullptr) start_ns_ = process.at_load.time_ns;
    last_ = &process;
    raise(end_ns_, process.at_load.time_ns);
    raise(rss_bytes_, process.max_rss_bytes);
    totals_.image_count++;
    totals_.flags |= process.flags;
    totals_.thread_count += left_of(process.thread_count, 1);
    totals_.sample_count += process.sample_count;
    for (const auto field : {&format::Losses::blocks, &format::Losses::unknown_frees,
                             &format::Losses::threads, &format::Losses::records})
      totals_.lost.*field += process.lost.*field;
    raise(totals_.max_small_pause_ns, process.max_small_pause_ns);
    raise(totals_.max_large_pause_ns, process.max_large_pause_ns);
  }

  void add_sync(const format::ThreadRecord& thread) {
    using Counters = format::SyncCounters;
    for (size_t kind = 0; kind < format::kSyncKindCount; kind++) {
      Counters& sum = totals_.sync.kinds[kind];
      for (const auto field :
           {&Counters::count, &Counters::contended_count, &Counters::wait_ns, &Counters::spin_count})
        sum.*field += thread.sync.kinds[kind].*field;
      raise(sum.max_wait_ns, thread.sync.kinds[kind].max_wait_ns);
      raise(sum.max_wait_ns, thread.earlier.sync.kinds[kind].max_wait_ns);
    }
    totals_.sync.yield_count += thread.sync.yield_count;
  }

  // HeapCounters has the formulas.
  void add_threads(std::span<const trace::Extent> extents, const format::ProcessRecord& process) {
    uint64_t balance = 0;
    uint64_t room = 0;
    for_each<format::ThreadRecord>(extents, [&](const format::ThreadRecord& thread) {
      const format::HeapCounters& heap = thread.heap;
      for (size_t size_class = 0; size_class < format::kClassCount; size_class++) {
        const format::Tally tally = heap.sizes.total(size_class);
        totals_.allocated[size_class].count += tally.count;
        totals_.allocated[size_class].bytes += tally.bytes;
        totals_.freed.bytes += tally.bytes;
        life_.allocation_count += tally.count;
        life_.allocated_bytes += tally.bytes;
      }
      balance += heap.balance.value();
      raise(room, at_least_zero(heap.balance.room));
      totals_.freed.count += heap.frees.value();
      totals_.copied_bytes += heap.copied_bytes;
      totals_.resize_count += heap.resize_count;
      totals_.large_call_count += heap.large_call_count;
      totals_.run_queue_ns += known_or_zero(thread.usage.run_queue_ns) + thread.earlier.usage.run_queue_ns;
      add_sync(thread);
    });
    totals_.freed.bytes -= balance;
    raise(life_.max_live_bytes, at_least_zero(static_cast<int64_t>(balance + room)));
    raise(life_.max_live_bytes, left_of(at_least_zero(process.heap.peak_bytes), process.inherited_bytes));
  }

  void add_samples(std::span<const trace::Extent> extents, const format::ProcessRecord& process) {
    const format::Usage* latest = &process.at_load;
    uint64_t count = 0;
    uint64_t live_bytes = 0;
    uint64_t private_bytes = 0;
    for_each<format::SampleRecord>(extents, [&](const format::SampleRecord& sample) {
      if (sample.usage.time_ns == 0) return;
      if (sample.usage.time_ns > latest->time_ns) latest = &sample.usage;
      count++;
      live_bytes += left_of(sample.mean_live_bytes, process.inherited_bytes);
      private_bytes += left_of(known_or_zero(sample.residency.rss_bytes),
                               sample.sharing.anonymous_bytes + sample.sharing.file_bytes);
    });
    const uint64_t life_ns = latest->time_ns - process.at_load.time_ns;
    if (count != 0) {
      life_.live_byte_seconds += scaled(live_bytes / count, life_ns, kSecond);
      life_.private_byte_seconds += scaled(private_bytes / count, life_ns, kSecond);
    }
    raise(end_ns_, latest->time_ns);
    // The kernel's counts carry over an exec.
    raise(kernel_.cpu_ns, latest->cpu_ns);
    raise(kernel_.system_ns, latest->system_ns);
    raise(kernel_.page_faults, latest->page_faults);
    raise(kernel_.context_switches, latest->context_switches);
    raise(migration_count_, latest->cpu_migrations);
    totals_.small_calls_ns += known_or_zero(latest->small_calls_ns);
    totals_.large_calls_ns += known_or_zero(latest->large_calls_ns);
    totals_.profiler_ns += known_or_zero(latest->profiler_ns);
  }

  void add_children(std::span<const trace::Extent> extents) {
    calls_exec_ = false;
    for_each<format::WaitTotalsRecord>(extents, [&](const format::WaitTotalsRecord& waits) {
      add_counts(waited_, waits.all);
      add_counts(unrecorded_, waits.unrecorded);
      has_uncounted_waits_ |= waits.uncounted_count != 0;
      totals_.process_count += waits.unrecorded_count;
      totals_.thread_count += waits.unrecorded_count;
      totals_.unrecorded_count += waits.unrecorded_count;
      totals_.failed_count += waits.unrecorded_failed_count;
    });
    for_each<format::ChildRecord>(extents, [&](const format::ChildRecord& child) {
      calls_exec_ |= child.event == format::ChildEvent::replaced;
      add_counts(waited_, counts_of(child));
    });
  }

  // The wait also covers the exit itself, and whatever came after a killed process's last sample.
  void add_wait(const format::ChildRecord& wait) {
    if (last_->ending != format::Ending::exited) raise(end_ns_, wait.end_ns);
    if (has_uncounted_waits_) return;
    const KernelTotals counts = counts_of(wait);
    for (const auto field : kKernelFields) raise(kernel_.*field, left_of(counts.*field, waited_.*field));
  }

  void add_to_periods() {
    totals_.cpu_migrations += migration_count_;
    if (totals_.start_ns == 0) totals_.start_ns = start_ns_;
    raise(totals_.end_ns, end_ns_);
    const auto period_at = [&](uint64_t time_ns) {
      return left_of(time_ns, trace::seal) >> totals_.period_bits();
    };
    while (period_at(end_ns_) >= FoldedTotals::kPeriodCount &&
           totals_.doubling_count < FoldedTotals::kMostDoublings)
      double_periods(totals_);
    const size_t last = std::min<uint64_t>(period_at(end_ns_), FoldedTotals::kPeriodCount - 1);
    const size_t first = std::min<uint64_t>(period_at(start_ns_), last);
    FoldedPeriod share{0,
                       0,
                       0,
                       life_.max_live_bytes,
                       life_.live_byte_seconds / (last - first + 1),
                       life_.private_byte_seconds / (last - first + 1)};
    for (size_t i = first; i < last; i++) add_period(totals_.periods[i], share);
    life_.live_byte_seconds = share.live_byte_seconds;
    life_.private_byte_seconds = share.private_byte_seconds;
    add_period(totals_.periods[last], life_);
  }

  FoldedTotals& totals_;
  const format::ProcessRecord* last_ = nullptr;
  FoldedPeriod life_{};
  KernelTotals kernel_{}, waited_{}, unrecorded_{};
  uint64_t start_ns_ = 0, end_ns_ = 0, rss_bytes_ = 0, migration_count_ = 0;
  bool calls_exec_ = false, has_uncounted_waits_ = false;
};

}  // namespace

bool fold(const Departed& departed, FoldedTotals& totals) {
  Folder folder(totals);
  for (auto rest = departed.extents; !rest.empty();) {
    size_t count = 1;
    while (count < rest.size() && rest[count].header->process_id == rest[0].header->process_id) count++;
    folder.add_image(rest.first(count));
    rest = rest.subspan(count);
  }
  return folder.finish(departed.wait);
}

void keep(const Departed& departed) {
  for_each<format::TenantRecord>(departed.extents, [&](auto& tenant) { tenant.wait = departed.wait; });
}

KernelTotals counts_of(const format::ChildRecord& wait) {
  if (wait.user_ns == format::kUnknown) return {};
  return {wait.user_ns + wait.system_ns, wait.system_ns, wait.page_faults, wait.context_switches};
}

void add_counts(KernelTotals& sum, const KernelTotals& part) {
  for (const auto field : kKernelFields) fetch_add(sum.*field, part.*field);
}

}  // namespace libstat::folding
