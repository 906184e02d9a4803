// The live blocks of a process, by address.
#pragma once

#include <span>

#include "reporter/scan/address_range.h"

namespace libstat::scan {

struct Block {
  uint64_t start = 0;
  uint64_t requested_bytes = 0;
  uint32_t slop_bytes = 0;
  bool is_sampled = false;
  bool is_root = false;  // the shim's own, or not understood
  bool is_reached = false;

  // Where a pointer to it may point. Even an empty block has an address.
  [[nodiscard]] Range target() const { return {start, start + std::max<uint64_t>(requested_bytes, 1)}; }
  // A program that asks malloc_usable_size may keep pointers in the slop.
  [[nodiscard]] Range contents() const { return {start, start + requested_bytes + slop_bytes}; }
};

class Blocks {
 public:
  // Slop that runs into the next block is cut short.
  explicit Blocks(std::vector<Block> blocks);

  [[nodiscard]] std::span<Block> all() { return blocks_; }

  // The block that `pointer` points to or into, or null.
  Block* find(uint64_t pointer) {
    return pointer - extent_.start < extent_.bytes() ? find_within_extent(pointer) : nullptr;
  }

  // The parts of the range that are in no block.
  [[nodiscard]] std::vector<Range> gaps_in(Range range) const;

  // From the block that ends before the address to the one that starts after it.
  [[nodiscard]] Range gap_around(uint64_t address) const;

 private:
  // Blocks that lie close together, with an index of them by page.
  struct Cluster {
    Range range;
    std::vector<size_t> blocks_before_page;
  };

  Block* find_within_extent(uint64_t pointer);

  std::vector<Block> blocks_;
  std::vector<Cluster> clusters_;
  Range extent_;
};

}  // namespace libstat::scan
