// Where glibc's malloc keeps its memory. It maps that by calls that no hook sees.
#pragma once

#include <optional>

#include "reporter/scan/snapshot.h"

namespace libstat::scan {

// A block starts this far into its chunk.
inline constexpr uint64_t kChunkHeaderBytes = 16;

struct GlibcHeap {
  // The main arena's lists, in libc's data. They point at the headers of free chunks, and each of those
  // overlaps the end of the block before it.
  Range free_lists;
  std::vector<Range> heaps;  // the program break's, which other allocators use too, and the threads'
  std::vector<uint64_t> first_blocks;  // of each heap, in order
};

GlibcHeap find_glibc_heap(const Snapshot& snapshot);

// The shadow memory places a block only to within 32 bytes, where there is room for two starts. This settles
// which, by following the chain of chunk headers.
class ChunkWalker {
 public:
  ChunkWalker(const MemoryCopy& memory, const GlibcHeap& heap)
      : memory_(memory), first_blocks_(heap.first_blocks) {}

  // Cells must come in order. Empty if the chain is broken, and the program's data mimics a header.
  std::optional<uint64_t> block_in_cell(uint64_t cell_start);

  [[nodiscard]] uint64_t header_of(uint64_t block) const { return memory_.read(block - kWordBytes); }
  [[nodiscard]] uint64_t usable_bytes(uint64_t block) const;

 private:
  [[nodiscard]] uint64_t chunk_bytes(uint64_t block) const;
  [[nodiscard]] bool seems_in_use(uint64_t block) const;

  const MemoryCopy& memory_;
  std::span<const uint64_t> first_blocks_;
  uint64_t place_ = 0;  // a block on the chain, or 0
};

}  // namespace libstat::scan
