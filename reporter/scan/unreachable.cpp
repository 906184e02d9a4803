#include "reporter/scan/unreachable.h"

#include "reporter/error.h"
#include "reporter/scan/reachability.h"
#include "reporter/scan/shadow_memory.h"
#include "reporter/scan/shim_tables.h"
#include "reporter/text/strings.h"

namespace libstat::scan {
namespace {

bool has_unseen_blocks(const format::ProcessRecord& process) {
  return (process.flags & (format::kHeapBypassed | format::kSecondAllocator)) != 0 ||
         process.lost.blocks != 0 || process.lost.threads != 0 || process.lost.unknown_frees != 0;
}

// A sample taken with probability 1/w counts w times, and adds w(w-1) times its square to the variance.
void add_sample(format::ScanSite& site, uint64_t bytes, uint64_t weight) {
  const auto spread = static_cast<double>(weight * (weight - 1));
  site.sample_count++;
  site.bytes.value += bytes * weight;
  site.block_count.value += weight;
  site.bytes.variance += spread * static_cast<double>(bytes) * static_cast<double>(bytes);
  site.block_count.variance += spread;
}

MemoryUses find_uses(const Snapshot& snapshot, const ImageRecords& image, const GlibcHeap& glibc,
                     std::vector<Range> shadow_leaves) {
  const std::string allocator = field_text(image.process.allocator);
  const format::MappingTablesRecord& tables = image.mapping_tables;
  MappingOwners owners = read_mapping_owners(snapshot.memory, tables.root_address);
  // glibc unmaps unseen, so the table may be out of date. Only it and tcmalloc move the program break.
  if (allocator == "glibc") owners.allocator.clear();
  if (allocator == "glibc" || allocator == "tcmalloc")
    owners.allocator.insert(owners.allocator.end(), glibc.heaps.begin(), glibc.heaps.end());

  std::vector<Range> shim = read_own_mappings(snapshot.memory, tables.own_mappings_address);
  std::vector<Range> allocator_data;
  for (const LoadedModule& module : snapshot.modules()) {
    if (module.extent.contains(tables.own_mappings_address)) shim.push_back(module.extent);
    if (base_name(module.path).starts_with("lib" + allocator)) allocator_data.push_back(module.extent);
  }
  const RangeSet shadow(std::move(shadow_leaves));
  return {RangeSet(std::move(owners.allocator)).without(RangeSet(std::move(owners.program))),
          RangeSet(std::move(allocator_data)),
          glibc.free_lists,
          shadow,
          RangeSet(std::move(shim)).without(shadow),
          has_unseen_blocks(image.process)};
}

}  // namespace

void require_known_heap(const format::ProcessRecord& process) {
  const std::string allocator = field_text(process.allocator);
  if (allocator != "glibc" && allocator != "mimalloc" && allocator != "jemalloc" && allocator != "tcmalloc")
    throw Error("its allocator is not one that a scan knows; choose one with `statreport run --allocator`");
  if ((process.flags & format::kArenaReset) != 0)
    throw Error("it dropped a whole arena, whose blocks would pass for leaks; free them one by one");
}

void count_unreachable(const Snapshot& snapshot, const ImageRecords& image, RecordedScan& scan) {
  require_known_heap(image.process);
  if (image.shadow.directory_address == 0 || image.mapping_tables.root_address == 0)
    throw Error("the trace does not say where its blocks are; record it with this release's libstat.so");
  const GlibcHeap glibc = find_glibc_heap(snapshot);
  ShadowMemory shadow =
      read_shadow_memory(snapshot.memory, image.shadow.directory_address, image.shadow.encoding, glibc);
  const MemoryUses uses = find_uses(snapshot, image, glibc, std::move(shadow.leaves));
  if (uses.has_unseen_blocks) scan.record.flags |= format::kScanWasCautious;
  Blocks blocks(std::move(shadow.blocks));
  mark_reachable(snapshot, uses, blocks);

  std::map<uint64_t, format::ScanSite> sites;
  for (const Block& block : blocks.all()) {
    if (block.is_reached) continue;
    const auto sample = find_sample(snapshot.memory, image.sampling.tables_address, block);
    // A block that was inherited over a fork is the parent's to report.
    if (sample && sample->site_id < image.sampling.first_site_id) continue;
    scan.record.unreachable_bytes += block.requested_bytes;
    scan.record.unreachable_block_count++;
    const auto frame = sample ? image.frame_of_site.find(sample->site_id) : image.frame_of_site.end();
    if (frame != image.frame_of_site.end())
      add_sample(sites[frame->second], block.requested_bytes, sample->weight);
  }
  for (auto& [frame_id, site] : sites) {
    site.frame_id = frame_id;
    scan.sites.push_back(site);
  }
}

}  // namespace libstat::scan
