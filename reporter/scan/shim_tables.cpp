#include "reporter/scan/shim_tables.h"

#include <set>

#include "shim/format/mappings.h"

namespace libstat::scan {
namespace {

using format::BlockTables;
using format::MappingNode;

void add_owners(const MemoryCopy& memory, uint64_t node, uint64_t start, unsigned shift,
                MappingOwners& owners) {
  for (const uint64_t entry : memory.read<MappingNode>(node).entries) {
    const Range range{start, start + (uint64_t{1} << shift)};
    if ((entry & format::kMapped) != 0) {
      ((entry & format::kByAllocator) != 0 ? owners.allocator : owners.program).push_back(range);
    } else if (entry != 0 && shift > MappingNode::kLeafShift) {
      add_owners(memory, entry, start, shift - MappingNode::kIndexBits, owners);
    }
    start = range.end;
  }
}

uint32_t dense_site_of(const MemoryCopy& memory, const BlockTables& tables, uint64_t address) {
  using Shape = BlockTables::DenseShape;
  const uint64_t index = address >> tables.cell_shift % 64;
  auto node = reinterpret_cast<uintptr_t>(tables.dense_root);
  for (unsigned level = 0; level < Shape::kBranchLevels && node != 0; level++)
    node = memory.read(node + Shape::branch_slot(index, level) * kWordBytes);
  return node == 0 ? 0 : memory.read<uint32_t>(node + Shape::leaf_slot(index) * sizeof(uint32_t));
}

}  // namespace

MappingOwners read_mapping_owners(const MemoryCopy& memory, uint64_t root_address) {
  MappingOwners owners;
  add_owners(memory, root_address, 0, MappingNode::kRootShift, owners);
  return owners;
}

std::vector<Range> read_own_mappings(const MemoryCopy& memory, uint64_t list_address) {
  std::vector<Range> ranges;
  std::set<uint64_t> seen;
  for (uint64_t address = memory.read(list_address); address != 0 && seen.insert(address).second;) {
    const auto page = memory.read<format::OwnMappings>(address);
    for (const auto& [start, bytes] : page.ranges) ranges.push_back({start, start + bytes});
    address = page.older_address;
  }
  return ranges;
}

std::optional<format::BlockSample> find_sample(const MemoryCopy& memory, uint64_t tables_address,
                                               const Block& block) {
  if (!block.is_sampled) return std::nullopt;
  const auto tables = memory.read<BlockTables>(tables_address);
  if (const uint32_t site_id = block.requested_bytes <= BlockTables::kMaxDenseBytes
                                   ? dense_site_of(memory, tables, block.start)
                                   : 0) {
    format::BlockSample sample{};
    sample.site_id = site_id;
    sample.weight = 1;
    return sample;
  }
  for (size_t level = std::min(tables.level_count, BlockTables::kMaxLevels); level-- > 0;) {
    const auto bucket = memory.read<format::BlockBucket>(reinterpret_cast<uintptr_t>(tables.levels[level]) +
                                                         BlockTables::bucket_of(block.start, level) *
                                                             sizeof(format::BlockBucket));
    const auto* slot = std::ranges::find(bucket.addresses, block.start);
    if (slot != std::end(bucket.addresses)) return bucket.samples[slot - bucket.addresses];
  }
  return std::nullopt;
}

}  // namespace libstat::scan
