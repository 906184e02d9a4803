// What the side table holds for a block: enough for `free` to learn the size that was requested.
//
// The cell at the block's address is 0 if the block is not ours. A block owns one cell for each 32 (glibc) or
// 8 (others) of its bytes, so a long size can run on into the cells after. The hot path reads compact forms.
//
//                  glibc                       other allocators
//   compact        0sssssss  slop + kSlopBias  sssssss1 ssssssss  the size, if over 8; its class gives the
//   slop coded          1Scccccc                    ccccccS0           S is set if the block is sampled code
//   1 to 57   1 + the slop                1 + the size (to 48), or kTinyCode + the size as a compact form
//   kMeasuredCode                              the size and the slop are in the next 3 cells
//   kShortCode     the size is in the next cell
//   kLongCode      the size is in the next 6 cells
//   kOwnCode       allocated for the shim, and not counted
#pragma once

#include <bit>

#include "shim/heap/allocator.h"

namespace libstat {

struct Block {
  size_t requested_bytes = 0;
  size_t slop_bytes = 0;
  bool sampled = false;
};

// (header | kFlags) - requested is the slop plus this, so neither direction needs another step.
inline constexpr int kSlopBias = 15;

inline constexpr int64_t kTinyCode = 50, kMaxTinyBytes = 8;

inline void write_sized(int8_t* cell, size_t requested_bytes) {
  const auto wide = static_cast<uint16_t>(2 * requested_bytes + 1);
  if (requested_bytes > kMaxTinyBytes) [[likely]] {
    std::memcpy(cell, &wide, sizeof wide);
  } else {
    *cell = static_cast<int8_t>((kTinyCode + requested_bytes) << 2);
  }
}

inline bool is_wide_compact(const int8_t* cell) {
  return (*cell & 1) != 0;
}

inline int64_t read_wide_compact(const int8_t* cell) {
  uint16_t wide = 0;
  std::memcpy(&wide, cell, sizeof wide);
  return int64_t{wide} >> 1;
}

inline bool read_tiny_compact(const int8_t* cell, int64_t& requested_bytes) {
  requested_bytes = (static_cast<uint8_t>(*cell) >> 2) - kTinyCode;
  return requested_bytes >= 0 && requested_bytes <= kMaxTinyBytes;
}

// For a block whose size does not give its class, such as an aligned one. The hot path reads this form too.
struct MeasuredCells {
  static constexpr uint32_t kMeasuredCode = 60;
  uint32_t first_cell : 8 = kMeasuredCode << 2;
  uint32_t requested_bytes : 15;
  uint32_t slop_bytes : 9;

  static bool fit(size_t requested_bytes, size_t usable_bytes) {
    return usable_bytes >= sizeof(MeasuredCells) << size_class::kCellShift &&
           usable_bytes - requested_bytes < 1 << 9;
  }
  static bool are_at(const int8_t* cell) { return static_cast<uint8_t>(*cell) == kMeasuredCode << 2; }
  static MeasuredCells read(const int8_t* cell) {
    uint32_t word = 0;
    std::memcpy(&word, cell, sizeof word);
    return std::bit_cast<MeasuredCells>(word);
  }
};
static_assert(size_class::kMaxBytes <= 1 << 15);

// `plain`: it came straight from the allocator's malloc or calloc, so it shows the class of its size.
// Fills in the slop. False if there is no memory for the table.
bool put_block(const void* address, Block& block, bool plain = false);
void put_own_block(const void* address);

enum class Found { nothing, own, counted };
// Clears the block's cells.
Found take_block(const void* address, Block& block);
bool is_tracked(const void* address);

}  // namespace libstat
