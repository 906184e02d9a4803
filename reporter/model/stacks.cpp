#include <map>
#include <unordered_map>

#include "reporter/model/describe.h"
#include "reporter/model/sync.h"

namespace libstat {
namespace {

// The kernel adds this to the name of a file that was removed or replaced while in use.
std::string without_deleted_suffix(std::string path) {
  const std::string_view suffix = " (deleted)";
  if (path.ends_with(suffix)) path.resize(path.size() - suffix.size());
  return path;
}

// Turns the trace's ids into indexes. An id that names nothing becomes "none".
class StackIndex {
 public:
  StackIndex(const Image& image, Stacks& stacks) {
    for (const auto& [record, path] : image.modules) {
      // A Location has 16 bits for it.
      if (record.id > UINT16_MAX) continue;
      module_of_id_.resize(std::max<size_t>(module_of_id_.size(), record.id + 1));
      module_of_id_[record.id] = static_cast<uint32_t>(stacks.modules.size());
      stacks.modules.push_back({without_deleted_suffix(path),
                                {record.build_id, record.build_id + record.build_id_bytes},
                                known_count(record.file_bytes),
                                known_count(record.modified_unix_ns)});
    }
    std::vector<const RecordedFrames*> chains;
    chains.reserve(image.frames.size());
    size_t frame_count = 0;
    for (const RecordedFrames& chain : image.frames) {
      chains.push_back(&chain);
      frame_count += chain.locations.size();
    }
    stacks.frames.reserve(frame_count);
    runs_.reserve(chains.size());
    std::sort(chains.begin(), chains.end(),
              [](const auto* a, const auto* b) { return a->record.first_id < b->record.first_id; });
    for (const RecordedFrames* chain : chains) {
      StackId caller = stack(chain->record.caller_id);
      runs_.push_back({chain->record.first_id, chain->locations.size(), stacks.frames.size()});
      for (const format::Location& location : chain->locations) {
        stacks.frames.push_back({address(location), caller});
        caller = static_cast<uint32_t>(stacks.frames.size() - 1);
      }
    }
  }

  [[nodiscard]] Address address(const format::Location& location) const {
    return {location.module_id < module_of_id_.size() ? module_of_id_[location.module_id] : std::nullopt,
            location.address};
  }

  [[nodiscard]] StackId stack(uint64_t frame_id) const {
    auto run = std::partition_point(runs_.begin(), runs_.end(),
                                    [&](const IdRun& r) { return r.first_id <= frame_id; });
    if (run == runs_.begin()) return std::nullopt;
    --run;
    if (frame_id - run->first_id >= run->count) return std::nullopt;
    return static_cast<uint32_t>(run->first_index + frame_id - run->first_id);
  }

 private:
  struct IdRun {
    uint64_t first_id;
    size_t count, first_index;
  };

  std::vector<std::optional<uint32_t>> module_of_id_;
  std::vector<IdRun> runs_;
};

// Returns the index of each site's history, by the site's id.
std::unordered_map<uint64_t, uint32_t> add_histories(const Evidence& evidence, Stacks& stacks) {
  const Image& image = evidence.image;
  std::unordered_map<uint64_t, uint32_t> history_of_site;
  if (image.sampling.empty()) return history_of_site;
  const format::SamplingRecord& sampling = image.sampling.front();
  SiteHistories& histories = stacks.histories.emplace(SiteHistories{
      evidence.seconds_at(sampling.start_ns), 0, sampling.lacks_histories != 0, image.site_histories});
  for (const format::SiteRecord& site : image.sites)
    histories.latest_tick = std::max(histories.latest_tick, site.changed_tick);
  for (uint32_t i = 0; i < histories.records.size(); i++)
    history_of_site.emplace(histories.records[i].site_id, i);
  return history_of_site;
}

void add_heap_sites(const Evidence& evidence, const StackIndex& index, Process& process) {
  const Image& image = evidence.image;
  const format::HeapTotals& totals = image.process.heap;
  const bool peak_is_unflushed = process.figures[Figure::max_live_bytes] > totals.peak_bytes;
  // Rounding must not leave an error on nothing.
  const auto rounded_off = [](const format::Estimate& estimate) {
    return Estimate{estimate.value, estimate.value == 0 ? 0 : std::max(estimate.variance, 0.0)};
  };
  const auto history_of_site = add_histories(evidence, process.stacks);
  process.stacks.may_lack_samples = image.process.lost.records != 0 || image.process.lost.blocks != 0;
  process.stacks.sites.reserve(image.sites.size());
  for (const format::SiteRecord& record : image.sites) {
    const bool unchanged_since_peak = peak_is_unflushed || record.peak_epoch != totals.peak_epoch;
    HeapSite& site = process.stacks.sites.emplace_back(
        HeapSite{index.stack(record.frame_id), record.sample_count, rounded_off(record.allocated_bytes),
                 rounded_off(record.allocation_count),
                 rounded_off(unchanged_since_peak ? record.live_bytes : record.live_at_peak_bytes),
                 rounded_off(record.live_bytes), rounded_off(record.slop_bytes),
                 rounded_off(record.short_lived_count), rounded_off(record.live_count)});
    site.tid = record.tid;
    site.changed_tick = record.changed_tick;
    if (const auto found = history_of_site.find(record.id); found != history_of_site.end())
      site.history = found->second;
  }
}

void add_locks(const Evidence& evidence, const StackIndex& index, Process& process) {
  std::vector<Lock>& locks = process.stacks.locks;
  std::map<std::pair<format::SyncKind, uint64_t>, size_t> lock_at;
  const auto find_lock = [&](format::SyncKind kind, uint64_t address) -> Lock& {
    const auto [found, is_new] = lock_at.try_emplace({kind, address}, locks.size());
    if (is_new)
      locks.push_back(
          {kind, address == 0 ? std::nullopt : std::optional(address), {std::nullopt, address}, {}});
    return locks[found->second];
  };
  const auto add_waits = [](Lock& lock, uint64_t count, uint64_t wait_ns, uint64_t max_wait_ns) {
    lock.wait_count += count;
    lock.wait_seconds += static_cast<double>(wait_ns) / 1e9;
    lock.max_wait_seconds = std::max(lock.max_wait_seconds, static_cast<double>(max_wait_ns) / 1e9);
  };
  for (const format::LockRecord& record : evidence.image.locks) {
    Lock& lock = find_lock(record.kind, record.address);
    lock.location = index.address(record.location);
    lock.stack = index.stack(record.frame_id);
    add_waits(lock, record.wait_count, record.wait_ns, record.max_wait_ns);
  }
  for (const format::ThreadRecord& thread : evidence.image.threads) {
    if (const uint64_t wait_ns = evidence.open_wait_ns(thread); wait_ns > 0) {
      add_waits(find_lock(thread.waiting_kind, thread.waiting_address), 1, wait_ns, wait_ns);
    }
  }
  for (Lock& lock : locks) lock.contended = sync_figures(lock.kind).is_lock;
}

}  // namespace

void describe_stacks(const Evidence& evidence, Process& process) {
  const Image& image = evidence.image;
  process.stacks.mode = image.process.stack_mode;
  const StackIndex index(image, process.stacks);
  if (process.figures[Figure::allocated_bytes]) add_heap_sites(evidence, index, process);
  for (const format::MappingSiteRecord& site : image.mappings) {
    process.stacks.mappings.push_back({index.stack(site.frame_id), site.call_count, site.total_bytes,
                                       site.mapped_bytes, site.resident_bytes});
  }
  add_locks(evidence, index, process);
}

}  // namespace libstat
