// The tables, in the program's own memory, that lead from a sampled block's address to its site.
// SamplingRecord has their address, so that a debugger or a scan for leaks can read them from outside.
// Pointers in them are the program's, and 0 until their target is mapped.
#pragma once

#include <cstddef>
#include <cstdint>

namespace libstat::format {

struct BlockSample {
  uint64_t requested_bytes;
  uint64_t birth_ns;
  uint32_t site_id;
  uint32_t weight;  // the blocks that it stands for
  int32_t tid;
  uint32_t birth_mark;  // its thread's count of allocations, from a start of the thread's own
};

// A slot's address is 0 if it is free, and kClaimed while its sample is being written.
struct BlockBucket {
  static constexpr size_t kSlotCount = 8;
  static constexpr uintptr_t kClaimed = 1;
  uintptr_t addresses[kSlotCount];
  BlockSample samples[kSlotCount];
};

// A radix tree: kBranchLevels of nodes that each hold 1 << kBranchBits pointers, and then a leaf of items.
template <unsigned kLeafBitCount, unsigned kLevelCount>
struct RadixShape {
  static constexpr unsigned kBranchBits = 9, kLeafBits = kLeafBitCount, kBranchLevels = kLevelCount;

  // The root is at level 0.
  static constexpr size_t branch_slot(uint64_t index, unsigned level) {
    return index >> (kLeafBits + (kBranchLevels - 1 - level) * kBranchBits) & ((1U << kBranchBits) - 1);
  }
  static constexpr size_t leaf_slot(uint64_t index) { return index & ((1U << kLeafBits) - 1); }
};

struct BlockTables {
  // Hash tables of BlockBucket, each four times the size of the one before. A sample may be in any of them.
  static constexpr size_t kMaxLevels = 12;
  static constexpr unsigned bucket_bits(size_t level) { return 4 + 2 * static_cast<unsigned>(level); }
  static constexpr size_t bucket_of(uintptr_t address, size_t level) {
    return address * 0x9e37'79b9'7f4a'7c15 >> (64 - bucket_bits(level));
  }

  // With StackMode::all, a hash table of every block would outgrow the processor's caches. So a block of up
  // to kMaxDenseBytes has only its site id, a uint32_t, in a tree indexed by address >> cell_shift.
  static constexpr size_t kMaxDenseBytes = 4096;
  using DenseShape = RadixShape<10, 4>;

  uint64_t level_count;
  BlockBucket* levels[kMaxLevels];
  void* dense_root;
  uint64_t cell_shift;
};

}  // namespace libstat::format
