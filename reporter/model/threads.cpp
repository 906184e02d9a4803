#include "reporter/model/derived.h"
#include "reporter/model/describe.h"
#include "reporter/model/sync.h"

namespace libstat {
namespace {

using enum Figure;

// What one thread, or all the earlier holders of a record, counted.
struct ThreadCounts {
  Number allocated_bytes, allocation_count, freed_bytes, free_count, copied_bytes;
  format::SyncTotals sync;
};

ThreadCounts earlier_counts(const format::EarlierThreads& earlier) {
  return {Number(earlier.allocated.bytes), Number(earlier.allocated.count), Number(earlier.freed.bytes),
          Number(earlier.freed.count),     Number(earlier.copied_bytes),    earlier.sync};
}

ThreadCounts present_counts(const format::ThreadRecord& thread) {
  const format::Tally allocated = allocated_by(thread);
  const ThreadCounts earlier = earlier_counts(thread.earlier);
  ThreadCounts counts{allocated.bytes - earlier.allocated_bytes,
                      allocated.count - earlier.allocation_count,
                      Number(allocated.bytes) - thread.heap.balance.value() - earlier.freed_bytes,
                      thread.heap.frees.value() - earlier.free_count,
                      thread.heap.copied_bytes - earlier.copied_bytes,
                      thread.sync};
  const auto deduct = [](uint64_t& total, uint64_t part) { total -= std::min(total, part); };
  for (size_t kind = 0; kind < format::kSyncKindCount; kind++) {
    using Counters = format::SyncCounters;
    for (const auto field :
         {&Counters::count, &Counters::contended_count, &Counters::wait_ns, &Counters::spin_count}) {
      deduct(counts.sync.kinds[kind].*field, earlier.sync.kinds[kind].*field);
    }
  }
  deduct(counts.sync.yield_count, earlier.sync.yield_count);
  return counts;
}

void add_heap_counts(const ThreadCounts& counts, Figures& figures) {
  add_to(figures[allocated_bytes], excess(counts.allocated_bytes, 0));
  add_to(figures[allocation_count], excess(counts.allocation_count, 0));
  add_to(figures[freed_bytes], excess(counts.freed_bytes, 0));
  add_to(figures[free_count], excess(counts.free_count, 0));
  add_to(figures[copied_bytes], excess(counts.copied_bytes, 0));
}

void add_sync_counts(const format::SyncTotals& sync, Figures& figures) {
  for (size_t kind = 0; kind < format::kSyncKindCount; kind++) {
    const format::SyncCounters& counters = sync.kinds[kind];
    const SyncFigures& names = kSyncFigures[kind];
    const Observed wait_seconds = ns_to_seconds(counters.wait_ns);
    const uint64_t contended = std::min(counters.contended_count, counters.count);
    add_to(figures[names.count], counters.count);
    add_to(figures[names.wait_seconds], wait_seconds);
    raise_to(figures[names.max_wait_seconds], ns_to_seconds(counters.max_wait_ns));
    add_to(figures[spin_count], counters.spin_count);
    if (names.has_try) {
      add_to(figures[names.contended_count], contended);
      add_to(figures[names.spin_count], counters.spin_count);
    }
    if (names.is_lock) {
      add_to(figures[lock_count], counters.count);
      add_to(figures[lock_contended_count], contended);
      add_to(figures[lock_wait_seconds], wait_seconds);
    }
  }
  add_to(figures[yield_count], sync.yield_count);
}

void add_counts(const ThreadCounts& counts, Thread& thread, Process& process) {
  if (process.figures[allocated_bytes]) add_heap_counts(counts, thread.figures);
  add_sync_counts(counts.sync, thread.figures);
  add_sync_counts(counts.sync, process.figures);
}

void add_usage(const format::ThreadUsage& usage, const format::ThreadUsage& base, Figures& figures) {
  const auto since_base = [&](uint64_t format::ThreadUsage::*field) {
    return excess(if_known(usage.*field), if_known(base.*field));
  };
  add_to(figures[total_cpu_seconds], ns_to_seconds(since_base(&format::ThreadUsage::cpu_ns)));
  add_to(figures[run_queue_seconds], ns_to_seconds(since_base(&format::ThreadUsage::run_queue_ns)));
  add_to(figures[page_faults], since_base(&format::ThreadUsage::page_faults));
  add_to(figures[context_switches], since_base(&format::ThreadUsage::context_switches));
  add_to(figures[cpu_migrations], since_base(&format::ThreadUsage::cpu_migrations));
}

void describe_thread(const Evidence& evidence, const format::ThreadRecord& record, Thread& thread,
                     Process& process) {
  const Lifetime& lifetime = evidence.lifetime;
  const bool is_main = record.tid == process.pid;
  const uint64_t start_ns = is_main ? lifetime.start_ns : evidence.within_life(record.start_ns);
  const uint64_t end_ns =
      std::max(start_ns, record.end_ns == 0 ? lifetime.end_ns : evidence.within_life(record.end_ns));
  thread.tid = record.tid;
  thread.name = field_text(record.name);
  thread.start_seconds = evidence.seconds_at(start_ns);
  if (record.end_ns != 0 || !lifetime.live) thread.end_seconds = evidence.seconds_at(end_ns);

  ThreadCounts counts = present_counts(record);
  format::SyncCounters& waiting = counts.sync.kinds[static_cast<size_t>(record.waiting_kind)];
  waiting.wait_ns += evidence.open_wait_ns(record);
  waiting.max_wait_ns = std::max(waiting.max_wait_ns, evidence.open_wait_ns(record));
  add_counts(counts, thread, process);

  format::ThreadUsage usage = record.usage;
  if (lifetime.live && record.end_ns == 0) {
    if (const auto live = lifetime.live->threads.find(record.tid); live != lifetime.live->threads.end()) {
      thread.name = live->second.name;
      usage = live->second.usage;
    }
  }
  Figures& figures = thread.figures;
  add_usage(usage, is_main ? lifetime.first_thread_at_start : format::ThreadUsage{}, figures);
  for (const Figure figure : {total_cpu_seconds, page_faults, context_switches, cpu_migrations}) {
    const bool is_alone = evidence.image.process.thread_count == 1;
    figures[figure] = is_alone ? process.figures[figure] : at_most(figures[figure], process.figures[figure]);
  }
  figures[run_queue_seconds] = at_most(figures[run_queue_seconds], ns_to_seconds(end_ns - start_ns));
}

}  // namespace

void describe_threads(const Evidence& evidence, Process& process) {
  const Image& image = evidence.image;
  std::vector<const format::ThreadRecord*> started;
  for (const format::ThreadRecord& record : image.threads) {
    if (record.tid != 0) {
      started.push_back(&record);
    } else {
      add_sync_counts(present_counts(record).sync, process.figures);
    }
  }
  std::stable_sort(started.begin(), started.end(),
                   [](const auto* a, const auto* b) { return a->start_ns < b->start_ns; });
  process.threads.resize(started.size());
  for (size_t i = 0; i < started.size(); i++)
    describe_thread(evidence, *started[i], process.threads[i], process);

  for (const format::ThreadRecord& record : image.threads) {
    if (record.earlier.thread_count == 0) continue;
    if (process.threads.size() == started.size()) process.threads.emplace_back().thread_count = 0;
    Thread& folded = process.threads.back();
    folded.thread_count += record.earlier.thread_count;
    add_counts(earlier_counts(record.earlier), folded, process);
    add_usage(record.earlier.usage, {}, folded.figures);
  }

  Figures& figures = process.figures;
  for (const Thread& thread : process.threads) combine_figure(run_queue_seconds, figures, thread.figures);
  figures[task_count] = std::max(image.process.thread_count, 1U);
  figures[peak_task_count] = at_most(std::max(image.process.peak_thread_count, 1U), figures[task_count]);
  if (image.process.cpu_count > 0) figures[cpu_count] = image.process.cpu_count;
  figures[work_balance] = work_balance_of({&process, 1});
}

}  // namespace libstat
