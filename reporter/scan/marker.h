// The mark phase of a conservative collector: any aligned word that points into a block keeps it.
#pragma once

#include <utility>

#include "reporter/scan/blocks.h"
#include "reporter/scan/memory_copy.h"

namespace libstat::scan {

// Programs keep tags in the bits above these.
inline constexpr uint64_t kAddressMask = (uint64_t{1} << 48) - 1;

class Marker {
 public:
  Marker(const MemoryCopy& memory, Blocks& blocks) : memory_(memory), blocks_(blocks) {}

  // Each marks all that can be reached from its argument.
  void mark_from(std::span<const uint64_t> words);
  // Blocks that lie in the range are no part of it.
  void mark_from(Range root);

  // The addresses of the format::ResizeScopes that were met since the last call.
  std::vector<uint64_t> take_resize_scopes() { return std::exchange(resize_scopes_, {}); }

 private:
  void reach(uint64_t word);
  void search(Range range);
  void search_reached_blocks();

  const MemoryCopy& memory_;
  Blocks& blocks_;
  std::vector<const Block*> unsearched_;
  std::vector<uint64_t> resize_scopes_;
};

}  // namespace libstat::scan
