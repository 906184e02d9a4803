#include "shim/stacks/blocks.h"

#include <utility>

#include "shim/stacks/radix_array.h"

namespace libstat::sampled_blocks {
namespace {

using format::BlockBucket;
using format::BlockSample;
using format::BlockTables;

constexpr size_t kSlotsPerVisit = 4096;

[[gnu::always_inline]] inline uint32_t* find_cell(uintptr_t address, bool create) {
  return find_in_radix_array<uint32_t, BlockTables::DenseShape>(tables.dense_root,
                                                                address >> tables.cell_shift, create);
}

BlockBucket& bucket_of(uintptr_t address, size_t level) {
  return tables.levels[level][BlockTables::bucket_of(address, level)];
}

bool put_in(BlockBucket& bucket, uintptr_t address, const BlockSample& sample) {
  for (size_t slot = 0; slot < BlockBucket::kSlotCount; slot++) {
    // A block that went unseen, as with a whole arena, has left its entry behind.
    const uintptr_t seen = load(bucket.addresses[slot]);
    if ((seen != 0 && seen != address) || !replace(bucket.addresses[slot], seen, BlockBucket::kClaimed))
      continue;
    bucket.samples[slot] = sample;
    store(bucket.addresses[slot], address);
    return true;
  }
  return false;
}

// Any thread can finish what another began.
[[gnu::noinline]] bool add_level(size_t level) {
  if (level == BlockTables::kMaxLevels) return false;
  if (load(tables.levels[level]) == nullptr) {
    const size_t bytes = sizeof(BlockBucket) << BlockTables::bucket_bits(level);
    const bool is_mapped = bytes > arena::kMaxBytes;
    auto* buckets = static_cast<BlockBucket*>(is_mapped ? map_sparse(bytes) : arena::allocate(bytes));
    if (buckets == nullptr) return false;
    if (!replace(tables.levels[level], nullptr, buckets) && is_mapped) unmap_table(buckets, bytes);
  }
  replace(tables.level_count, level, level + 1);
  return true;
}

}  // namespace

bool put(uintptr_t address, const BlockSample& sample) {
  if (is_dense(sample.requested_bytes)) {
    uint32_t* cell = find_cell(address, true);
    if (cell != nullptr) *cell = sample.site_id;
    return cell != nullptr;
  }
  // The largest level comes first, so that most samples are found at the first try.
  for (;;) {
    const size_t level_count = load(tables.level_count);
    for (size_t level = level_count; level-- > 0;) {
      if (put_in(bucket_of(address, level), address, sample)) return true;
    }
    if (!add_level(level_count)) return false;
  }
}

BlockSample take(uintptr_t address, size_t requested_bytes) {
  if (is_dense(requested_bytes)) {
    uint32_t* cell = find_cell(address, false);
    return {requested_bytes, 0, cell == nullptr ? 0 : std::exchange(*cell, 0), 1, 0, 0};
  }
  for (size_t level = load(tables.level_count); level-- > 0;) {
    BlockBucket& bucket = bucket_of(address, level);
    for (size_t slot = 0; slot < BlockBucket::kSlotCount; slot++) {
      if (load(bucket.addresses[slot]) != address) continue;
      const BlockSample sample = bucket.samples[slot];
      store(bucket.addresses[slot], 0);
      return sample;
    }
  }
  return {};
}

std::span<Live> next_live(Cursor& cursor, std::span<Live> out) {
  size_t count = 0;
  for (size_t visited = 0; visited < kSlotsPerVisit && count < out.size(); visited++) {
    cursor.is_done = cursor.level >= load(tables.level_count);
    if (cursor.is_done) break;
    const BlockBucket& bucket = tables.levels[cursor.level][cursor.slot / BlockBucket::kSlotCount];
    const size_t slot = cursor.slot % BlockBucket::kSlotCount;
    if (const uintptr_t address = load(bucket.addresses[slot]); address > BlockBucket::kClaimed) {
      out[count] = {address, load(bucket.samples[slot].requested_bytes), load(bucket.samples[slot].weight)};
      // The slot may have passed to another block meanwhile.
      if (load(bucket.addresses[slot]) == address) count++;
    }
    if (++cursor.slot == BlockBucket::kSlotCount << BlockTables::bucket_bits(cursor.level))
      cursor = {cursor.level + 1, 0, false};
  }
  return out.first(count);
}

}  // namespace libstat::sampled_blocks
