#include "shim/heap/blocks.h"

#include <utility>

#include "shim/memory/side_table.h"

namespace libstat {
namespace {

constexpr size_t kShortCode = 61, kLongCode = 62, kOwnCode = 63;
constexpr size_t kLongCells = 6;
// A block of this size owns the cells that a long size needs.
constexpr size_t kLeastLongBytes = 49;

bool is_chunk() {
  return allocator.kind == AllocatorKind::chunks;
}

int8_t encode(size_t code, bool sampled) {
  return static_cast<int8_t>(is_chunk() ? 0x80 | (sampled ? 0x40 : 0) | code : code << 2 | (sampled ? 2 : 0));
}

size_t decode(uint8_t cell, bool& sampled) {
  sampled = (cell & (is_chunk() ? 0x40 : 2)) != 0;
  return is_chunk() ? cell & 0x3f : cell >> 2;
}

uintptr_t index_of(const void* address) {
  return address_of(address) >> (is_chunk() ? chunk::kCellShift : size_class::kCellShift);
}

size_t usable_bytes(const void* address, size_t requested_bytes) {
  if (is_chunk()) return chunk::usable_bytes(address);
  if (allocator.usable_size == nullptr) return requested_bytes;
  return std::max(allocator.usable_size(address), requested_bytes);
}

bool crosses_leaves(uintptr_t index) {
  return index % side_table::kLeafCells + kLongCells >= side_table::kLeafCells;
}

// Stores the cells after `cell`, and gives back what they held.
bool exchange_size(int8_t* cell, uintptr_t index, size_t code, uint64_t& value) {
  uint64_t before = 0;
  if (code == kLongCode && !crosses_leaves(index)) {
    // In two pieces that a later load can take straight from the stores.
    uint32_t low = 0;
    uint16_t high = 0;
    std::memcpy(&low, cell + 1, sizeof low);
    std::memcpy(&high, cell + 1 + sizeof low, sizeof high);
    const auto new_low = static_cast<uint32_t>(value);
    const auto new_high = static_cast<uint16_t>(value >> 32);
    std::memcpy(cell + 1, &new_low, sizeof low);
    std::memcpy(cell + 1 + sizeof low, &new_high, sizeof high);
    value = uint64_t{high} << 32 | low;
    return true;
  }
  for (size_t i = 0; i < (code == kLongCode ? kLongCells : 1); i++) {
    int8_t* next = side_table::find(index + 1 + i, true);
    if (next == nullptr) return false;
    before |= uint64_t{static_cast<uint8_t>(*next)} << 8 * i;
    *next = static_cast<int8_t>(value >> 8 * i);
  }
  value = before;
  return true;
}

bool matches_size_class(size_t requested_bytes, size_t usable, bool plain) {
  if (allocator.kind != AllocatorKind::size_classes || requested_bytes >= size_class::kMaxBytes) return false;
  uint16_t& learned = size_class::usable_bytes(requested_bytes);
  if (plain && load(learned) == 0 && usable % 8 == 0 && usable <= UINT16_MAX)
    replace(learned, 0, static_cast<uint16_t>(usable));
  // A debugging build, say. Every block must then be asked about.
  if (plain && load(learned) != usable) open_gates.sized_bytes = 0;
  return load(learned) == usable;
}

}  // namespace

bool put_block(const void* address, Block& block, bool plain) {
  const uintptr_t index = index_of(address);
  int8_t* cell = side_table::find(index, true);
  if (cell == nullptr) return false;
  const size_t usable = usable_bytes(address, block.requested_bytes);
  block.slop_bytes = usable - block.requested_bytes;

  size_t code = block.requested_bytes < kLeastLongBytes ? 1 + block.requested_bytes : kLongCode;
  if (is_chunk()) {
    // glibc splits off any spare room over 32 bytes, so only a size that was rounded up first has more slop.
    constexpr size_t kMaxPlainSlopBytes = 56;
    const bool is_plain = block.requested_bytes < format::kLargeBytes &&
                          block.slop_bytes <= kMaxPlainSlopBytes &&
                          (chunk::header_word(address) & chunk::kIsMapped) == 0;
    code = is_plain ? 1 + block.slop_bytes : usable <= UINT8_MAX ? kShortCode : kLongCode;
    if (is_plain && !block.sampled) {
      *cell = static_cast<int8_t>(block.slop_bytes + kSlopBias);
      return true;
    }
  } else if (matches_size_class(block.requested_bytes, usable, plain) && !block.sampled &&
             !crosses_leaves(index)) {
    write_sized(cell, block.requested_bytes);
    return true;
  }
  uint64_t size = block.requested_bytes;
  if ((code == kLongCode || code == kShortCode) && !exchange_size(cell, index, code, size)) return false;
  *cell = encode(code, block.sampled);
  return true;
}

void put_own_block(const void* address) {
  int8_t* cell = side_table::find(index_of(address), true);
  if (cell != nullptr) *cell = encode(kOwnCode, false);
}

Found take_block(const void* address, Block& block) {
  const uintptr_t index = index_of(address);
  int8_t* cell = side_table::find(index, false);
  if (cell == nullptr || *cell == 0) return Found::nothing;
  if (int64_t bytes = 0; !is_chunk() && (is_wide_compact(cell) || read_tiny_compact(cell, bytes))) {
    block.requested_bytes = is_wide_compact(cell) ? read_wide_compact(cell) : bytes;
    block.slop_bytes = size_class::usable_bytes(block.requested_bytes) - block.requested_bytes;
    std::memset(cell, 0, is_wide_compact(cell) ? 2 : 1);
    return Found::counted;
  }
  if (!is_chunk() && MeasuredCells::are_at(cell)) {
    const MeasuredCells cells = MeasuredCells::read(cell);
    block = {cells.requested_bytes, cells.slop_bytes};
    std::memset(cell, 0, sizeof cells);
    return Found::counted;
  }
  const int8_t first = std::exchange(*cell, 0);
  const size_t code =
      is_chunk() && first > 0 ? 1 + first - kSlopBias : decode(static_cast<uint8_t>(first), block.sampled);
  if (code == kOwnCode) return Found::own;
  uint64_t size = 0;
  if (code == kLongCode || code == kShortCode) {
    exchange_size(cell, index, code, size);
  } else {
    size = is_chunk() ? chunk::usable_bytes(address) - (code - 1) : code - 1;
  }
  block.requested_bytes = size;
  block.slop_bytes = usable_bytes(address, size) - size;
  return Found::counted;
}

bool is_tracked(const void* address) {
  const int8_t* cell = side_table::find(index_of(address), false);
  return cell != nullptr && *cell != 0;
}

}  // namespace libstat
