// The shadow memory, which holds the requested size of every live block. It lies in the process's own memory,
// where the reporter can read it: see ShadowRecord.
//
// A small block owns one byte, a cell, for each 32 (chunks) or 8 (sized) of its bytes. The first is 0 unless
// a block starts there. The hot path reads only the compact forms. S is set if the block is sampled.
//
//              chunks                         sized
//   compact    0sssssss  slop + kSlopBias     a SizedWord
//   coded      1Scccccc                       00ccccS0          c is a CellCode
//
// A block of kLargeBytes or more has a LargeEntry instead, in cells that belong to no address.
#pragma once

#include <optional>

#include "shim/format/sized_word.h"

namespace libstat::format {

enum class ShadowEncoding : uint32_t {
  none,
  chunks,  // glibc, whose own header before each block completes the size
  sized,   // any allocator
};

// glibc's malloc/malloc.c, "malloc_chunk details": the word before a block holds its chunk's size, a multiple
// of 16 and at least 32, with three flags in the low bits.
inline constexpr uint64_t kChunkFlags = 7;
inline constexpr unsigned kChunkCellShift = 5;
// (header | kChunkFlags) - requested is the slop plus this, so neither direction needs another step.
inline constexpr int kSlopBias = 15;

// A block's first cell is its address >> this. A chunk may start in either half of its cell.
constexpr unsigned cell_shift(ShadowEncoding encoding) {
  return encoding == ShadowEncoding::chunks ? kChunkCellShift : SizedWord::kCellShift;
}

enum CellCode : size_t {
  kOwnCode = 1,    // in no count; if S is set, its usable size is in the next three cells
  kShortCode = 2,  // the size is in the next cell
  kLongCode = 3,   // the size is in the next three
  kValueCode = 4,  // plus the slop (chunks), or plus the size of a block that owns one cell (sized)
};
inline constexpr size_t kMaxBlockCells = sizeof(uint32_t);

constexpr uint8_t coded_cell(ShadowEncoding encoding, size_t code, bool is_sampled) {
  return static_cast<uint8_t>(encoding == ShadowEncoding::chunks ? 0x80 | (is_sampled ? 0x40 : 0) | code
                                                                 : code << 2 | (is_sampled ? 2 : 0));
}

struct SmallBlock {
  size_t cell_count = 1;  // the next block starts after these
  bool is_own = false;    // `requested_bytes` is then its usable size, or 0 if that is small or not known
  bool is_sampled = false;
  size_t requested_bytes = 0;
  std::optional<size_t> slop_bytes;  // if the cells tell it
};

// `cells` holds kMaxBlockCells of them, with the block's first, which is not 0, in the low byte.
// `chunk_header()` gives the word before the block, and is called only if that is needed.
template <class ChunkHeader>
SmallBlock decode_cells(ShadowEncoding encoding, uint32_t cells, ChunkHeader chunk_header) {
  const bool is_chunk = encoding == ShadowEncoding::chunks;
  const size_t first = cells & UINT8_MAX;
  SmallBlock block;
  if (const SizedWord word = is_chunk ? SizedWord() : SizedWord::read(cells)) {
    block.cell_count = SizedWord::cell_count(cells);
    block.requested_bytes = word.requested_bytes();
    block.slop_bytes = word.slop_bytes();
    return block;
  }
  const bool is_compact = is_chunk && first < 0x80;
  const size_t code = is_compact ? kValueCode + first - kSlopBias : is_chunk ? first & 0x3f : first >> 2;
  const bool is_flagged = !is_compact && (first & (is_chunk ? 0x40 : 2)) != 0;
  block.is_own = code == kOwnCode;
  block.is_sampled = is_flagged && !block.is_own;
  if (code == kShortCode || code == kLongCode || (block.is_own && is_flagged)) {
    block.cell_count = code == kShortCode ? 2 : kMaxBlockCells;
    block.requested_bytes = code == kShortCode ? cells >> 8 & UINT8_MAX : cells >> 8;
  } else if (code >= kValueCode && is_chunk) {
    block.slop_bytes = code - kValueCode;
    block.requested_bytes = (chunk_header() | kChunkFlags) - kSlopBias - (code - kValueCode);
  } else if (code >= kValueCode) {
    block.requested_bytes = code - kValueCode;
  }
  return block;
}

// Cells from kFirstLargeCell on are an array of these. Two large blocks cannot start in the same kLargeBytes.
struct LargeEntry {
  uint64_t address;  // stored last; 0 if there is no block
  uint64_t requested_bytes;
  uint64_t slop_bytes;
  uint64_t is_sampled;
};
inline constexpr uint64_t kFirstLargeCell = uint64_t{1} << 45, kLargeCellCount = uint64_t{1} << 36;

constexpr uint64_t large_entry_cell(uint64_t address) {
  return kFirstLargeCell + address / kLargeBytes * sizeof(LargeEntry);
}

// Cell i is byte i % kLeafCells of leaf number i / kLeafCells. A leaf is mapped on first use, and stays.
inline constexpr uint64_t kLeafCells = uint64_t{1} << 19;

struct ShadowBranch {
  static constexpr size_t kLeafCount = 8192;
  uint64_t leaves[kLeafCount];  // addresses, or 0; by leaf number % kLeafCount
};

struct ShadowDirectory {
  static constexpr size_t kBranchCount =
      (kFirstLargeCell + kLargeCellCount) / kLeafCells / ShadowBranch::kLeafCount;
  uint64_t branches[kBranchCount];  // addresses, or 0; by leaf number / kLeafCount
};

// One for each image.
struct ShadowRecord {
  static constexpr RecordKind kKind = RecordKind::shadow;
  RecordHeader header;
  uint64_t directory_address;
  ShadowEncoding encoding;
  uint32_t unused[3];
};

static_assert(kLeafCells % sizeof(LargeEntry) == 0);
static_assert(2 * (kValueCode + (1 << SizedWord::kCellShift)) + 1 < SizedWord::kFirstNarrowCode);

}  // namespace libstat::format
