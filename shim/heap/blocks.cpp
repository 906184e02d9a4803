#include "shim/heap/blocks.h"

#include "shim/heap/allocators/glibc.h"
#include "shim/memory/shadow.h"

namespace libstat {
namespace {

using format::kMaxBlockCells;
using format::SizedWord;

// glibc splits off any spare room over 32 bytes, so only a size that was rounded up first has more slop.
constexpr size_t kMaxPlainSlopBytes = 56;
constexpr size_t kMaxLongSize = (1 << 24) - 1;

bool has_chunks() {
  return allocator.encoding == format::ShadowEncoding::chunks;
}

uintptr_t first_cell_of(const void* address) {
  return address_of(address) >> allocator.cell_shift();
}

format::LargeEntry* large_entry_of(const void* address, bool create) {
  return reinterpret_cast<format::LargeEntry*>(
      shadow::find(format::large_entry_cell(address_of(address)), create));
}

bool crosses_leaves(uintptr_t index, size_t count) {
  return index % format::kLeafCells + count > format::kLeafCells;
}

// The first cell is in the low byte.
struct Cells {
  uint32_t bits;
  size_t count;
};

uint32_t read_cells(const uint8_t* first, uintptr_t index) {
  uint32_t bits = 0;
  if (!crosses_leaves(index, kMaxBlockCells)) {
    std::memcpy(&bits, first, sizeof bits);
    return bits;
  }
  for (size_t i = 0; i < kMaxBlockCells; i++) {
    if (const uint8_t* cell = shadow::find(index + i, false); cell != nullptr)
      bits |= uint32_t{*cell} << 8 * i;
  }
  return bits;
}

// A scan may stop the thread at any point, and must not take the rest of a block's cells for other blocks.
// So they change in one store, or else the first is set before them and cleared after them.
bool write_cells(uintptr_t index, Cells cells) {
  uint8_t* const first = shadow::find(index, true);
  if (first == nullptr) return false;
  if (crosses_leaves(index, cells.count)) {
    if (shadow::find(index + cells.count - 1, true) == nullptr) return false;
    for (size_t step = 0; step < cells.count; step++) {
      const size_t i = cells.bits != 0 ? step : cells.count - 1 - step;
      store(*shadow::find(index + i, false), static_cast<uint8_t>(cells.bits >> 8 * i));
    }
  } else if (cells.count == 1) {
    *first = static_cast<uint8_t>(cells.bits);
  } else if (cells.count == 2) {
    std::memcpy(first, &cells.bits, 2);
  } else {
    std::memcpy(first, &cells.bits, kMaxBlockCells);
  }
  return true;
}

Cells coded(size_t code, bool is_sampled, size_t size = 0, size_t count = 1) {
  return {static_cast<uint32_t>(format::coded_cell(allocator.encoding, code, is_sampled) | size << 8), count};
}

Cells encode(const void* address, const Block& block) {
  const size_t bytes = block.requested_bytes;
  if (!has_chunks()) {
    const SizedWord word(bytes, bytes + block.slop_bytes);
    // An allocator that we do not know may count bytes as usable that no cell stands for.
    if (word && allocator.is_known && !block.is_sampled)
      return {word.bits(), SizedWord::cell_count(word.bits())};
    if (bytes <= size_t{1} << SizedWord::kCellShift)
      return coded(format::kValueCode + bytes, block.is_sampled);
  } else if (block.slop_bytes <= kMaxPlainSlopBytes &&
             (glibc::chunk_header(address) & glibc::kIsMapped) == 0) {
    return block.is_sampled ? coded(format::kValueCode + block.slop_bytes, true)
                            : Cells{static_cast<uint32_t>(block.slop_bytes + format::kSlopBias), 1};
  }
  return bytes <= UINT8_MAX ? coded(format::kShortCode, block.is_sampled, bytes, 2)
                            : coded(format::kLongCode, block.is_sampled, bytes, kMaxBlockCells);
}

void learn_size_class(const Block& block) {
  const SizedWord word(block.requested_bytes, block.requested_bytes + block.slop_bytes);
  const SizedWord learned = load(learned_words[block.requested_bytes]);
  if (!learned) store(learned_words[block.requested_bytes], word);
  // A debugging build, say. Every block must then be asked about.
  if (learned && learned != word) open_gates.learned_bytes = 0;
}

}  // namespace

Block measure_block(const void* address, size_t requested_bytes, bool is_plain) {
  const Block block{requested_bytes, usable_bytes(address, requested_bytes) - requested_bytes};
  if (is_plain && allocator.has_size_classes && requested_bytes < kLearnedSizes) learn_size_class(block);
  return block;
}

bool put_block(const void* address, const Block& block) {
  if (!block.is_large()) return write_cells(first_cell_of(address), encode(address, block));
  // A small block that went unseen, as with a whole arena, would otherwise hide this one.
  if (uint8_t* cell = shadow::find(first_cell_of(address), false); cell != nullptr && *cell != 0) *cell = 0;
  format::LargeEntry* entry = large_entry_of(address, true);
  if (entry == nullptr) return false;
  *entry = {0, block.requested_bytes, block.slop_bytes, block.is_sampled ? 1U : 0U};
  store(entry->address, address_of(address));
  return true;
}

void put_own_block(const void* address) {
  const size_t bytes = allocator.is_known ? usable_bytes(address, 0) : 0;
  const bool has_room_for_size = bytes >> allocator.cell_shift() >= kMaxBlockCells;
  write_cells(first_cell_of(address),
              has_room_for_size ? coded(format::kOwnCode, true, std::min(bytes, kMaxLongSize), kMaxBlockCells)
                                : coded(format::kOwnCode, false));
}

Found take_block(const void* address, Block& block) {
  const uintptr_t index = first_cell_of(address);
  if (const uint8_t* cell = shadow::find(index, false); cell != nullptr && *cell != 0) {
    const format::SmallBlock small = format::decode_cells(allocator.encoding, read_cells(cell, index),
                                                          [&] { return glibc::chunk_header(address); });
    write_cells(index, {0, small.cell_count});
    if (small.is_own) return Found::own;
    const size_t bytes = small.requested_bytes;
    block = {bytes, small.slop_bytes ? *small.slop_bytes : usable_bytes(address, bytes) - bytes,
             small.is_sampled};
    return Found::counted;
  }
  format::LargeEntry* entry = large_entry_of(address, false);
  if (entry == nullptr || entry->address != address_of(address)) return Found::nothing;
  block = {entry->requested_bytes, entry->slop_bytes, entry->is_sampled != 0};
  store(entry->address, 0);
  return Found::counted;
}

bool is_tracked(const void* address) {
  const uint8_t* cell = shadow::find(first_cell_of(address), false);
  if (cell != nullptr && *cell != 0) return true;
  const format::LargeEntry* entry = large_entry_of(address, false);
  return entry != nullptr && entry->address == address_of(address);
}

}  // namespace libstat
