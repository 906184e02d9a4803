#include "shim/stacks/sites.h"

#include <algorithm>
#include <bit>

#include "shim/format/history.h"
#include "shim/platform/per_image.h"
#include "shim/platform/threading.h"
#include "shim/stacks/blocks.h"
#include "shim/stacks/frame_tree.h"
#include "shim/stacks/frames.h"
#include "shim/stacks/radix_array.h"

namespace libstat::sites {
namespace {

using format::Estimate;
using format::SiteRecord;

// Past either limit, all threads but the first share their sites, so that the trace stays bounded.
constexpr uint32_t kMaxOwningThreads = 1024, kMaxOwnedSites = 1 << 18;
// Past the first limit, a site gets a history only if it holds one part in kHistoryParts of the heap.
constexpr uint32_t kMaxMinorHistories = 8192, kMaxHistories = 65536;
constexpr uint64_t kHistoryParts = 16384;

struct Site {
  SiteRecord* record;
  format::SiteHistoryRecord* history;
  uint64_t changed_tick;
  uint32_t tid;       // 0 if threads share it
  uint32_t older_id;  // of the same stack, on another thread
};
// Ids go on over a fork, so that an inherited block names none of the child's sites.
constinit IdTable<Site> all_sites;

struct State {
  format::SamplingRecord* record = nullptr;
  uint64_t start_ns = 0;
  uint32_t first_id = 0, owning_thread_count = 0, history_count = 0;
  uint32_t newest_stackless_site = 0;
};
LIBSTAT_PER_IMAGE constinit State state;

uint32_t lose_site() {
  trace::count_lost_record();
  return 0;
}

uint32_t find_or_add_site(uint32_t frame_id, uint32_t tid) {
  uint32_t& newest = frame_id == 0 ? state.newest_stackless_site : newest_site_of(frame_id);
  for (uint32_t id = load(newest); id != 0; id = all_sites[id].older_id) {
    if (all_sites[id].tid == tid) return id;
  }
  // Once the ids have run out, a record would only waste room.
  if (all_sites.size() >= IdTable<Site>::kMaxId) return lose_site();
  auto* record = trace::add<SiteRecord>();
  if (record == nullptr) return 0;
  const uint32_t id = all_sites.add(1);
  if (id == 0) return lose_site();
  Site& site = all_sites[id] = {record, nullptr, 0, tid, 0};
  record->frame_id = frame_id;
  record->id = id;
  record->tid = static_cast<int32_t>(tid);
  trace::commit(*record);
  do site.older_id = load(newest);
  while (!replace(newest, site.older_id, id));
  return id;
}

// The tid that the thread's sites have, or 0.
uint32_t owner_of(Thread& thread) {
  SamplerState& own = thread.sampling;
  const int32_t tid = thread.record->tid;
  if (tid == trace::identity.pid) return static_cast<uint32_t>(tid);
  // An ended thread's state passes to a new one.
  if (own.tid != tid) {
    own.owns_sites = load(state.owning_thread_count) < kMaxOwningThreads &&
                     fetch_add(state.owning_thread_count, 1) < kMaxOwningThreads;
    own.tid = tid;
  }
  return own.owns_sites && all_sites.size() - state.first_id + 1 < kMaxOwnedSites ? static_cast<uint32_t>(tid)
                                                                                  : 0;
}

// A sample x taken with probability 1/w adds w*x to the sum, and w*(w-1)*x*x to its variance.
void add_variance(Estimate& estimate, int64_t amount, uint32_t weight) {
  const auto x = static_cast<double>(amount);
  std::atomic_ref(estimate.variance).fetch_add(x * __builtin_fabs(x) * weight * (weight - 1));
}

[[gnu::always_inline]] inline void add(uint64_t& sum, uint64_t amount, bool is_shared) {
  if (is_shared) {
    fetch_add(sum, amount);
  } else {
    sum += amount;
  }
}

struct Change {
  Estimate& estimate;
  int64_t amount;
  bool is_shared;
};

[[gnu::noinline]] void add_variances(std::initializer_list<Change> changes, uint32_t weight) {
  for (const Change& change : changes) add_variance(change.estimate, change.amount, weight);
}

[[gnu::always_inline]] inline void apply(uint32_t weight, auto... changes) {
  (add(changes.estimate.value, static_cast<uint64_t>(changes.amount) * weight, changes.is_shared), ...);
  if (weight == 1) return;
  const FloatScope own_arithmetic;
  add_variances({changes...}, weight);
}

format::SiteHistoryRecord* add_history(uint32_t site_id, uint64_t live_bytes) {
  const auto heap_bytes = static_cast<uint64_t>(load(trace::process->heap.live_bytes));
  const uint32_t limit = live_bytes < heap_bytes / kHistoryParts ? kMaxMinorHistories : kMaxHistories;
  auto* history = load(state.history_count) < limit ? trace::add<format::SiteHistoryRecord>() : nullptr;
  if (history == nullptr) {
    if (state.record != nullptr) store(state.record->lacks_histories, 1);
    return nullptr;
  }
  fetch_add(state.history_count, 1);
  history->site_id = site_id;
  trace::commit(*history);
  return history;
}

[[gnu::noinline]] void extend_history(Site& site, uint32_t site_id, uint64_t tick) {
  const uint64_t before_tick = load(site.changed_tick);
  const Estimate& live = site.record->live_bytes;
  const uint64_t live_bytes = load(live.value);
  const uint64_t word =
      format::PackedEstimate::pack(live_bytes, std::bit_cast<uint64_t>(load(live.variance)));
  if (tick <= before_tick || !replace(site.changed_tick, before_tick, tick)) return;
  const bool has_passed_moment = tick - tick % format::moment_spacing(tick) > before_tick;
  if (load(site.history) == nullptr && has_passed_moment && live_bytes != 0)
    replace(site.history, nullptr, add_history(site_id, live_bytes));
  if (auto* history = load(site.history); history != nullptr) history->fill(before_tick, tick, word);
  raise_to(site.record->changed_tick, tick);
}

// The figures at the peak and at earlier moments are saved only when the live bytes are about to change.
[[gnu::always_inline]] inline void before_change(Site& site, uint32_t site_id, uint64_t now_ns) {
  SiteRecord& record = *site.record;
  const uint64_t epoch = load(trace::process->heap.peak_epoch);
  if (const uint64_t seen = load(record.peak_epoch); seen != epoch) {
    const Estimate live{load(record.live_bytes.value), load(record.live_bytes.variance)};
    if (replace(record.peak_epoch, seen, epoch)) record.live_at_peak_bytes = live;
  }
  if (now_ns >= state.start_ns + (load(site.changed_tick) + 1) * format::kTickNs)
    extend_history(site, site_id, (now_ns - state.start_ns) / format::kTickNs);
}

// Any thread may free a site's blocks.
bool has_other_threads() {
  return !is_single_threaded();
}

}  // namespace

void start_image(uint64_t start_ns) {
  state.start_ns = start_ns;
  state.first_id = all_sites.size() + 1;
  if ((state.record = trace::add<format::SamplingRecord>()) == nullptr) return;
  state.record->start_ns = start_ns;
  state.record->tables_address = address_of(&sampled_blocks::tables);
  state.record->first_site_id = state.first_id;
  trace::commit(*state.record);
}

uint32_t of_caller(Thread& thread) {
  return trace::identity.stack_mode == format::StackMode::off
             ? find_or_add_site(0, 0)
             : capture_stack(find_or_add_site, owner_of(thread));
}

void count_allocation(const format::BlockSample& sample, size_t slop_bytes) {
  Site& site = all_sites[sample.site_id];
  SiteRecord& record = *site.record;
  const auto bytes = static_cast<int64_t>(sample.requested_bytes);
  const bool is_shared = site.tid == 0;
  before_change(site, sample.site_id, sample.birth_ns);
  add(record.sample_count, 1, is_shared);
  apply(sample.weight, Change{record.allocation_count, 1, is_shared},
        Change{record.allocated_bytes, bytes, is_shared},
        Change{record.slop_bytes, static_cast<int64_t>(slop_bytes), is_shared},
        Change{record.live_count, 1, has_other_threads()},
        Change{record.live_bytes, bytes, has_other_threads()});
}

void count_free(const format::BlockSample& sample, bool is_short_lived, uint64_t now_ns) {
  if (sample.site_id < state.first_id) return;
  Site& site = all_sites[sample.site_id];
  SiteRecord& record = *site.record;
  before_change(site, sample.site_id, now_ns);
  apply(sample.weight, Change{record.live_count, -1, has_other_threads()},
        Change{record.live_bytes, -static_cast<int64_t>(sample.requested_bytes), has_other_threads()});
  if (is_short_lived) apply(sample.weight, Change{record.short_lived_count, 1, site.tid == 0});
}

}  // namespace libstat::sites
