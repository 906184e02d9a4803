// The shim's tables of mappings and of samples, read from a copy of its process.
#pragma once

#include <optional>

#include "reporter/scan/blocks.h"
#include "reporter/scan/memory_copy.h"
#include "shim/format/blocks.h"

namespace libstat::scan {

struct MappingOwners {
  std::vector<Range> allocator, program;
};

MappingOwners read_mapping_owners(const MemoryCopy& memory, uint64_t root_address);

std::vector<Range> read_own_mappings(const MemoryCopy& memory, uint64_t list_address);

// The site and the weight of a sampled block.
std::optional<format::BlockSample> find_sample(const MemoryCopy& memory, uint64_t tables_address,
                                               const Block& block);

}  // namespace libstat::scan
