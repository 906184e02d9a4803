// The tables of a process's anonymous mappings. They lie in the process's own memory, where the reporter can
// read them.
#pragma once

#include "shim/format/file.h"

namespace libstat::format {

// The program's and the allocator's are in a radix tree by address, like a page table. An entry at any level
// is either the address of a node, or the owner of all the addresses below it. 0 means that nothing is known.
struct alignas(16) MappingNode {
  static constexpr unsigned kIndexBits = 6;
  static constexpr size_t kEntryCount = size_t{1} << kIndexBits;
  // An entry of the root stands for 1 << kRootShift bytes, and one of the last level for 1 << kLeafShift.
  static constexpr unsigned kLeafShift = 12, kRootShift = kLeafShift + 5 * kIndexBits;
  static constexpr uint64_t kEndAddress = uint64_t{1} << (kRootShift + kIndexBits);

  uint64_t entries[kEntryCount];
};

// The bits of an entry that holds an owner. Those below them are private to the shim.
enum MappingBit : uint64_t {
  kMapped = uint64_t{1} << 63,
  kByAllocator = uint64_t{1} << 62,
  kReserved = uint64_t{1} << 61,  // with no access, so nothing in it is resident
  kShared = uint64_t{1} << 60,
};

constexpr bool is_mapping_node(uint64_t entry) {
  return entry != 0 && (entry & kMapped) == 0;
}

// One page of the list of the shim's own.
struct OwnMappings {
  static constexpr size_t kCapacity = 255;
  struct Range {
    uint64_t start;
    uint64_t bytes;  // stored last; 0 once it is unmapped
  };

  uint64_t older_address;  // of the page before; 0 in the first
  uint64_t count;          // may pass the capacity
  Range ranges[kCapacity];
};

struct MappingTablesRecord {
  static constexpr RecordKind kKind = RecordKind::mapping_tables;
  RecordHeader header;
  uint64_t root_address;          // of a MappingNode
  uint64_t own_mappings_address;  // of a word that holds the address of the newest OwnMappings
  uint64_t break_start;           // of the brk heap; 0 if unknown
};

}  // namespace libstat::format
