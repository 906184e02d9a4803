#include "reporter/scan/blocks.h"

namespace libstat::scan {
namespace {

constexpr uint64_t kIndexPageBytes = 4096;
// Keeps the index small beside the blocks, and the clusters few.
constexpr uint64_t kMaxStrideInCluster = 4 << 20;

}  // namespace

Blocks::Blocks(std::vector<Block> blocks) : blocks_(std::move(blocks)) {
  // A merge sort, since they come in long sorted runs.
  if (!std::ranges::is_sorted(blocks_, {}, &Block::start))
    std::ranges::stable_sort(blocks_, {}, &Block::start);
  for (size_t i = 0; i < blocks_.size(); i++) {
    Block& block = blocks_[i];
    if (i + 1 < blocks_.size() && block.contents().end > blocks_[i + 1].start)
      block.slop_bytes -= std::min<uint64_t>(block.slop_bytes, block.contents().end - blocks_[i + 1].start);
    if (i == 0 || block.start - blocks_[i - 1].start > kMaxStrideInCluster)
      clusters_.push_back({block.target(), {}});
    Cluster& cluster = clusters_.back();
    cluster.range.end = block.target().end;
    cluster.blocks_before_page.resize((block.start - cluster.range.start) / kIndexPageBytes + 1, i);
  }
  for (size_t i = 0; i < clusters_.size(); i++) {
    clusters_[i].blocks_before_page.push_back(
        i + 1 < clusters_.size() ? clusters_[i + 1].blocks_before_page[0] : blocks_.size());
  }
  if (!clusters_.empty()) extent_ = {clusters_.front().range.start, clusters_.back().range.end};
}

Block* Blocks::find_within_extent(uint64_t pointer) {
  const Cluster& cluster = std::ranges::upper_bound(clusters_, pointer, {},
                                                    [](const Cluster& next) { return next.range.start; })[-1];
  if (pointer >= cluster.range.end) return nullptr;
  const std::vector<size_t>& index = cluster.blocks_before_page;
  const size_t page = std::min((pointer - cluster.range.start) / kIndexPageBytes, index.size() - 2);
  Block* const first = blocks_.data();
  Block* block =
      std::ranges::upper_bound(first + index[page], first + index[page + 1], pointer, {}, &Block::start) - 1;
  return block->target().contains(pointer) ? block : nullptr;
}

Range Blocks::gap_around(uint64_t address) const {
  const auto next = std::ranges::upper_bound(blocks_, address, {}, &Block::start);
  return {next == blocks_.begin() ? 0 : next[-1].contents().end,
          next == blocks_.end() ? UINT64_MAX : next->start};
}

std::vector<Range> Blocks::gaps_in(Range range) const {
  std::vector<Range> gaps;
  range.start = std::max(range.start, gap_around(range.start).start);
  for (auto block = std::ranges::lower_bound(blocks_, range.start, {}, &Block::start);
       block != blocks_.end() && block->start < range.end; ++block) {
    if (block->start > range.start) gaps.push_back({range.start, block->start});
    range.start = block->contents().end;
  }
  if (range.start < range.end) gaps.push_back(range);
  return gaps;
}

}  // namespace libstat::scan
