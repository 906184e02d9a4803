#include "shim/memory/live_survey.h"

#include <utility>

#include "shim/platform/arithmetic.h"
#include "shim/platform/pages.h"
#include "shim/trace/records.h"

namespace libstat {
namespace {

uint64_t large_part_of(uint64_t live_bytes) {
  return std::min(live_bytes, at_least_zero(load(trace::process->heap.large_live_bytes)));
}

// Cuts the block into `count` pieces, and probes a window in the middle of each.
uint64_t resident_part(const sampled_blocks::Live& block, uint64_t count, PageProbe& probe) {
  const uint64_t window_bytes = probe.window_bytes() / 8;
  const bool is_whole = block.requested_bytes <= 2 * count * window_bytes;
  const uint64_t piece_bytes = is_whole ? block.requested_bytes : block.requested_bytes / count;
  const uint64_t probed_bytes = is_whole ? piece_bytes : window_bytes;
  uint64_t resident_bytes = 0;
  for (uint64_t piece = 0; piece < (is_whole ? 1 : count); piece++) {
    const uintptr_t start = block.address + piece * piece_bytes + (piece_bytes - probed_bytes) / 2;
    const int64_t bytes = probe.resident_bytes(start, start + probed_bytes);
    resident_bytes += scaled(piece_bytes, bytes < 0 ? probed_bytes : bytes, probed_bytes);
  }
  return resident_bytes;
}

}  // namespace

void LiveSurvey::begin(uint64_t probe_count) {
  *this = {};
  const uint64_t live_bytes = at_least_zero(load(trace::process->heap.live_bytes));
  const uint64_t large_bytes = large_part_of(live_bytes);
  small_.bytes_per_probe = large_.bytes_per_probe = std::max(page_bytes(), live_bytes / probe_count);
  if (trace::identity.stack_mode == format::StackMode::all) dense_bytes_ = live_bytes - large_bytes;
  most_probes_ = probe_count;
}

void LiveSurvey::add(const sampled_blocks::Live& block, PageProbe& probe) {
  const bool is_small = block.requested_bytes < format::kLargeBytes;
  Share& share = is_small ? small_ : large_;
  uint64_t bytes = block.requested_bytes * block.weight;
  if (is_small) dense_bytes_ -= std::min(dense_bytes_, bytes);
  uint64_t resident_bytes = bytes;
  // The allocator itself touches the pages at a block's ends.
  if (block.requested_bytes > page_bytes()) {
    if (bytes < share.bytes_per_probe) {
      if ((share.pooled_bytes += bytes) < share.bytes_per_probe && share.all_bytes != 0) return;
      bytes = std::exchange(share.pooled_bytes, 0);
    }
    const uint64_t count =
        std::clamp<uint64_t>(block.requested_bytes / share.bytes_per_probe, 1, most_probes_);
    resident_bytes = scaled(bytes, resident_part(block, count, probe), block.requested_bytes);
  }
  share.all_bytes += bytes;
  share.resident_bytes += resident_bytes;
}

bool LiveSurvey::step(PageProbe& probe) {
  if (cursor_.is_done) return false;
  sampled_blocks::Live blocks[32];
  for (const sampled_blocks::Live& block : sampled_blocks::next_live(cursor_, blocks)) add(block, probe);
  return true;
}

uint64_t LiveSurvey::resident_bytes(uint64_t live_bytes) const {
  const uint64_t large_bytes = large_part_of(live_bytes);
  return scaled(live_bytes - large_bytes, small_.resident_bytes + dense_bytes_,
                small_.all_bytes + dense_bytes_) +
         scaled(large_bytes, large_.resident_bytes, large_.all_bytes);
}

}  // namespace libstat
