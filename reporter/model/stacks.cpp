#include <unordered_map>

#include "reporter/model/describe.h"
#include "reporter/model/locks.h"
#include "reporter/model/scans.h"

namespace libstat {
namespace {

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
    site.last_live_bytes = site.live_at_end_bytes;
    if (const auto found = history_of_site.find(record.id); found != history_of_site.end())
      site.history = found->second;
  }
}

}  // namespace

void describe_stacks(const Evidence& evidence, Process& process) {
  const Image& image = evidence.image;
  process.stacks.mode = image.process.stack_mode;
  const StackIndex index(image, process.stacks);
  if (process.figures[Figure::allocated_bytes]) add_heap_sites(evidence, index, process);
  for (const format::MappingSiteRecord& site : image.mappings) {
    process.stacks.mappings.push_back({index.stack(site.frame_id), site.call_count, site.total_bytes,
                                       site.mapped_bytes, known_count(site.resident_bytes)});
  }
  describe_locks(evidence, index, process);
  if (process.figures[Figure::allocated_bytes]) describe_scan(evidence, index, process);
}

}  // namespace libstat
