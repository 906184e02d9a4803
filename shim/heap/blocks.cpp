#include "shim/heap/blocks.h"

#include <utility>

#include "shim/memory/shadow.h"

namespace libstat {
namespace {

constexpr size_t kOwnCode = 1;    // allocated for the shim, and not counted
constexpr size_t kShortCode = 2;  // the size is in the next cell
constexpr size_t kLongCode = 3;   // the size is in the next kLongCells
constexpr size_t kValueCode = 4;  // plus the slop (glibc), or plus the size of a block that owns one cell
constexpr size_t kLongCells = 3;

// glibc splits off any spare room over 32 bytes, so only a size that was rounded up first has more slop.
constexpr size_t kMaxPlainSlopBytes = 56;
constexpr size_t kOneCellBytes = size_t{1} << size_class::kCellShift;
static_assert(2 * (kValueCode + kOneCellBytes) + 1 < SizedWord::kFirstNarrowCode);

LargeEntry* find_large_entry(const void* address, bool create) {
  return reinterpret_cast<LargeEntry*>(shadow::find(LargeEntry::index_of(address), create));
}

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
  return is_chunk() ? chunk::cell_of(address) : size_class::cell_of(address);
}

bool crosses_leaves(uintptr_t index) {
  return index % shadow::kLeafCells + kLongCells >= shadow::kLeafCells;
}

// Stores the cells after `cell`, and gives back what they held.
bool exchange_size(int8_t* cell, uintptr_t index, size_t code, uint64_t& value) {
  uint64_t before = 0;
  for (size_t i = 0; i < (code == kLongCode ? kLongCells : 1); i++) {
    int8_t* next = crosses_leaves(index) ? shadow::find(index + 1 + i, true) : cell + 1 + i;
    if (next == nullptr) return false;
    before |= uint64_t{static_cast<uint8_t>(*next)} << 8 * i;
    *next = static_cast<int8_t>(value >> 8 * i);
  }
  value = before;
  return true;
}

SizedWord word_for(size_t requested_bytes, size_t usable, bool plain) {
  const SizedWord word(requested_bytes, usable);
  if (!plain || requested_bytes >= kLearnedSizes) return word;
  const SizedWord learned = load(learned_words[requested_bytes]);
  if (!learned) store(learned_words[requested_bytes], word);
  // A debugging build, say. Every block must then be asked about.
  if (learned && learned != word) open_gates.learned_bytes = 0;
  return word;
}

bool put_small_block(const void* address, const Block& block, bool plain) {
  const uintptr_t index = index_of(address);
  int8_t* cell = shadow::find(index, true);
  if (cell == nullptr) return false;
  const size_t usable = block.requested_bytes + block.slop_bytes;
  size_t code = block.requested_bytes <= UINT8_MAX ? kShortCode : kLongCode;
  if (!is_chunk()) {
    if (block.requested_bytes <= kOneCellBytes) code = kValueCode + block.requested_bytes;
    const SizedWord word = allocator.kind == AllocatorKind::size_classes
                               ? word_for(block.requested_bytes, usable, plain)
                               : SizedWord();
    if (word && !block.sampled && !crosses_leaves(index)) {
      word.write(cell);
      return true;
    }
  } else if (block.slop_bytes <= kMaxPlainSlopBytes &&
             (chunk::header_word(address) & chunk::kIsMapped) == 0) {
    code = kValueCode + block.slop_bytes;
    if (!block.sampled) {
      *cell = static_cast<int8_t>(block.slop_bytes + kSlopBias);
      return true;
    }
  }
  uint64_t size = block.requested_bytes;
  if (code < kValueCode && !exchange_size(cell, index, code, size)) return false;
  *cell = encode(code, block.sampled);
  return true;
}

Found take_small_block(const void* address, int8_t* cell, Block& block) {
  const auto accept = [&](SizedWord word) {
    block = {static_cast<size_t>(word.requested_bytes()), static_cast<size_t>(word.slop_bytes())};
    return true;
  };
  if (!is_chunk() && SizedWord::take(cell, accept)) return Found::counted;
  const int8_t first = std::exchange(*cell, 0);
  const size_t code = is_chunk() && first > 0 ? kValueCode + first - kSlopBias
                                              : decode(static_cast<uint8_t>(first), block.sampled);
  if (code == kOwnCode) return Found::own;
  uint64_t size = 0;
  if (code < kValueCode) {
    exchange_size(cell, index_of(address), code, size);
  } else {
    size = is_chunk() ? chunk::usable_bytes(address) - (code - kValueCode) : code - kValueCode;
  }
  block.requested_bytes = size;
  block.slop_bytes = usable_bytes(address, size) - size;
  return Found::counted;
}

}  // namespace

SizedWord measure_word(const void* address, size_t requested_bytes, bool plain) {
  return word_for(requested_bytes, usable_bytes(address, requested_bytes), plain);
}

bool put_block(const void* address, Block& block, bool plain) {
  block.slop_bytes = usable_bytes(address, block.requested_bytes) - block.requested_bytes;
  if (block.requested_bytes < format::kLargeBytes) return put_small_block(address, block, plain);
  // A small block that went unseen, as with a whole arena, would otherwise hide this one.
  if (int8_t* cell = shadow::find(index_of(address), false); cell != nullptr) *cell = 0;
  LargeEntry* entry = find_large_entry(address, true);
  if (entry != nullptr) *entry = {address, block};
  return entry != nullptr;
}

void put_own_block(const void* address) {
  int8_t* cell = shadow::find(index_of(address), true);
  if (cell != nullptr) *cell = encode(kOwnCode, false);
}

Found take_block(const void* address, Block& block) {
  int8_t* cell = shadow::find(index_of(address), false);
  if (cell != nullptr && *cell != 0) return take_small_block(address, cell, block);
  LargeEntry* entry = find_large_entry(address, false);
  if (entry == nullptr || entry->address != address) return Found::nothing;
  entry->address = nullptr;
  block = entry->block;
  return Found::counted;
}

bool is_tracked(const void* address) {
  const int8_t* cell = shadow::find(index_of(address), false);
  if (cell != nullptr && *cell != 0) return true;
  const LargeEntry* entry = find_large_entry(address, false);
  return entry != nullptr && entry->address == address;
}

}  // namespace libstat
