#include "shim/heap/blocks.h"

#include "shim/memory/side_table.h"

namespace libstat {
namespace {

constexpr uint8_t kCoded = 0x80, kSampled = 0x40, kCodeMask = 0x3f;
constexpr uint8_t kLongCode = 62, kOwnCode = 63;
constexpr size_t kLongCells = 7;
// A block of this size owns the cells that a long size needs.
constexpr size_t kLeastLongBytes = 57;

bool is_chunk() {
  return allocator.kind == AllocatorKind::chunks;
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

// Stores the 7 cells after `cell`, and gives back what they held.
bool exchange_long(int8_t* cell, uintptr_t index, uint64_t& value) {
  uint64_t before = 0;
  if (!crosses_leaves(index)) {
    std::memcpy(&before, cell, sizeof before);
    const uint64_t after = value << 8 | (before & 0xff);
    std::memcpy(cell, &after, sizeof after);
    value = before >> 8;
    return true;
  }
  for (size_t i = 0; i < kLongCells; i++) {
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

  size_t code = block.requested_bytes < kLeastLongBytes ? block.requested_bytes : kLongCode;
  if (is_chunk()) {
    const bool is_long =
        block.requested_bytes >= format::kLargeBytes || (chunk::header_word(address) & chunk::kIsMapped) != 0;
    // glibc splits off any spare room over 32 bytes, so the slop of other chunks is 56 at most.
    code = is_long ? kLongCode : block.slop_bytes;
    if (!is_long && !block.sampled) {
      *cell = static_cast<int8_t>(code + kSlopBias);
      return true;
    }
  } else if (matches_size_class(block.requested_bytes, usable, plain) && !block.sampled &&
             !crosses_leaves(index)) {
    write_sized(cell, block.requested_bytes);
    return true;
  }
  uint64_t size = block.requested_bytes;
  if (code == kLongCode && !exchange_long(cell, index, size)) return false;
  *cell = static_cast<int8_t>(kCoded | (block.sampled ? kSampled : 0) | code);
  return true;
}

void put_own_block(const void* address) {
  int8_t* cell = side_table::find(index_of(address), true);
  if (cell != nullptr) *cell = static_cast<int8_t>(kCoded | kOwnCode);
}

Found take_block(const void* address, Block& block) {
  const uintptr_t index = index_of(address);
  int8_t* cell = side_table::find(index, false);
  if (cell == nullptr || *cell == 0) return Found::nothing;
  const int8_t first = *cell;
  if (first > 0 && !is_chunk()) {
    block.requested_bytes = read_sized(cell);
    block.slop_bytes = size_class::usable_bytes(block.requested_bytes) - block.requested_bytes;
    cell[sized_extra_cells(first)] = cell[0] = 0;
    return Found::counted;
  }
  *cell = 0;
  const size_t code = first > 0 ? first - kSlopBias : first & kCodeMask;
  if (first < 0 && code == kOwnCode) return Found::own;
  block.sampled = first < 0 && (first & kSampled) != 0;
  uint64_t size = 0;
  if (first < 0 && code == kLongCode) {
    exchange_long(cell, index, size);
  } else {
    size = is_chunk() ? chunk::usable_bytes(address) - code : code;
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
