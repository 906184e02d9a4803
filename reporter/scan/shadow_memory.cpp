#include "reporter/scan/shadow_memory.h"

#include <map>

namespace libstat::scan {
namespace {

using format::kLeafCells;
using format::ShadowEncoding;

// No size class of mimalloc, jemalloc or tcmalloc is larger. They have at least four between two powers of
// two, except that tcmalloc merges some of its larger ones.
uint64_t largest_size_class(uint64_t requested_bytes) {
  constexpr uint64_t kSmallestStepBytes = 16, kFinerUpToBytes = 1024;
  const uint64_t steps = requested_bytes <= kFinerUpToBytes ? 4 : 2;
  return round_up(requested_bytes, std::max(kSmallestStepBytes, std::bit_floor(requested_bytes) / steps));
}

class ShadowReader {
 public:
  ShadowReader(const MemoryCopy& memory, ShadowEncoding encoding, const GlibcHeap& glibc)
      : memory_(memory), encoding_(encoding), chunks_(memory, glibc) {}

  ShadowMemory read(uint64_t directory) {
    for_each_entry(
        directory, format::ShadowDirectory::kBranchCount, [&](uint64_t branch_number, uint64_t branch) {
          for_each_entry(branch, format::ShadowBranch::kLeafCount, [&](uint64_t number, uint64_t leaf) {
            leaf_by_number_[branch_number * format::ShadowBranch::kLeafCount + number] = leaf;
          });
        });
    for (const auto& [number, leaf] : leaf_by_number_) {
      shadow_.leaves.push_back({leaf, leaf + kLeafCells});
      number* kLeafCells < format::kFirstLargeCell ? read_small_blocks(number * kLeafCells, leaf)
                                                   : read_large_blocks(leaf);
    }
    return std::move(shadow_);
  }

 private:
  template <class Visit>
  void for_each_entry(uint64_t table, size_t count, Visit visit) const {
    memory_.for_each_word({table, table + count * kWordBytes}, [&](uint64_t address, uint64_t entry) {
      if (entry != 0) visit((address - table) / kWordBytes, entry);
    });
  }

  void read_large_blocks(uint64_t leaf) {
    memory_.for_each_word({leaf, leaf + kLeafCells}, [&](uint64_t address, uint64_t word) {
      if (word == 0 || address % sizeof(format::LargeEntry) != 0) return;
      const auto entry = memory_.read<format::LargeEntry>(address);
      shadow_.blocks.push_back({entry.address, entry.requested_bytes,
                                static_cast<uint32_t>(std::min<uint64_t>(entry.slop_bytes, UINT32_MAX)),
                                entry.is_sampled != 0});
    });
  }

  void read_small_blocks(uint64_t first_cell, uint64_t leaf) {
    memory_.for_each_piece({leaf, leaf + kLeafCells}, [&](uint64_t start, std::span<const uint64_t> words) {
      const auto cells = std::as_bytes(words);
      for (size_t i = 0; i < cells.size(); i++) {
        const uint64_t index = first_cell + (start - leaf) + i;
        if (cells[i] == std::byte{0} || index < next_cell_) continue;
        uint32_t first_cells = 0;
        if (i + sizeof first_cells <= cells.size()) {
          std::memcpy(&first_cells, &cells[i], sizeof first_cells);
        } else {
          first_cells = cells_across_pieces(index);
        }
        add_small_block(index, first_cells);
      }
    });
  }

  [[nodiscard]] uint32_t cells_across_pieces(uint64_t index) const {
    std::array<uint8_t, format::kMaxBlockCells> cells{};
    for (uint8_t& cell : cells) {
      const auto leaf = leaf_by_number_.find(index / kLeafCells);
      if (leaf != leaf_by_number_.end()) cell = memory_.read<uint8_t>(leaf->second + index % kLeafCells);
      index++;
    }
    return std::bit_cast<uint32_t>(cells);
  }

  void add_small_block(uint64_t index, uint32_t cells) {
    const bool is_chunk = encoding_ == ShadowEncoding::chunks;
    const uint64_t cell_start = index << format::cell_shift(encoding_);
    const std::optional<uint64_t> start = is_chunk ? chunks_.block_in_cell(cell_start) : cell_start;
    const auto small =
        format::decode_cells(encoding_, cells, [&] { return chunks_.header_of(start.value_or(0)); });
    next_cell_ = index + small.cell_count;

    Block block{start.value_or(cell_start), small.requested_bytes, 0, small.is_sampled, small.is_own};
    uint64_t usable_bytes = 0;
    if (!start) {
      // It is never reported, and reaches to the next block.
      block.is_root = true;
      block.requested_bytes = 0;
      usable_bytes = format::kLargeBytes;
    } else if (is_chunk) {
      usable_bytes = std::min(chunks_.usable_bytes(*start), 2 * format::kLargeBytes);
      // The program has overwritten the header.
      if (block.requested_bytes > usable_bytes) block = {*start, 0, 0, false, true};
    } else {
      usable_bytes = small.slop_bytes ? small.requested_bytes + *small.slop_bytes
                                      : largest_size_class(small.requested_bytes);
    }
    block.slop_bytes = static_cast<uint32_t>(usable_bytes - block.requested_bytes);
    shadow_.blocks.push_back(block);
  }

  const MemoryCopy& memory_;
  ShadowEncoding encoding_;
  ChunkWalker chunks_;
  std::map<uint64_t, uint64_t> leaf_by_number_;
  uint64_t next_cell_ = 0;
  ShadowMemory shadow_;
};

}  // namespace

ShadowMemory read_shadow_memory(const MemoryCopy& memory, uint64_t directory_address, ShadowEncoding encoding,
                                const GlibcHeap& glibc) {
  return ShadowReader(memory, encoding, glibc).read(directory_address);
}

}  // namespace libstat::scan
