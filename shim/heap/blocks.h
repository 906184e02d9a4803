// What the side table holds for a block: enough for `free` to learn the size that was requested.
//
// The cell at the block's address is 0 if the block is not ours, and positive in the compact forms that the
// hot path reads. A negative one has a flag for "sampled", and a code. A block owns one cell for each 32
// (glibc) or 8 (others) of its bytes, so a long size can run on into the cells after.
//
//                 glibc                                  other allocators
//   compact       slop + kSlopBias                       0x20 | size, up to 8;  0x40 | size % 64, size / 64
//   code < 57     the slop                               the size
//   kLongCode     the size is in the next 7 cells        the same
//   kOwnCode      allocated for the shim; not counted    the same
#pragma once

#include "shim/heap/allocator.h"

namespace libstat {

struct Block {
  size_t requested_bytes = 0;
  size_t slop_bytes = 0;
  bool sampled = false;
};

// (header | kFlags) - requested is the slop plus this, so neither direction needs another step.
inline constexpr int kSlopBias = 15;

// Branch-free, since tiny and larger blocks come in no order. The second cell is the block's own only if
// the size is over 8.
inline void write_sized(int8_t* cell, size_t requested_bytes) {
  const size_t has_two = requested_bytes > 8 ? 1 : 0;
  cell[has_two] = static_cast<int8_t>(requested_bytes >> 6);
  cell[0] = static_cast<int8_t>((0x20 << has_two) | (requested_bytes & 63));
}

inline size_t sized_extra_cells(int first_cell) {
  return static_cast<size_t>(first_cell) >> 6;
}

inline size_t read_sized(const int8_t* cell) {
  const size_t has_two = sized_extra_cells(cell[0]);
  return (cell[0] & (31 | has_two << 5)) | (static_cast<uint8_t>(cell[has_two]) & -has_two) << 6;
}

// `plain`: it came straight from the allocator's malloc or calloc, so it shows the class of its size.
// Fills in the slop. False if there is no memory for the table.
bool put_block(const void* address, Block& block, bool plain = false);
void put_own_block(const void* address);

enum class Found { nothing, own, counted };
// Clears the block's cells.
Found take_block(const void* address, Block& block);
bool is_tracked(const void* address);

}  // namespace libstat
