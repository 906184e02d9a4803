// One byte, a cell, for every few bytes of address space that hold a block. heap/blocks.h says what is in it.
//
// Leaves are mapped on first use and found through a radix table. Each asks for the address that it would
// have in one flat table, so neighbours usually join up, and a Window can span a whole heap.
#pragma once

#include "shim/trace/thread.h"

namespace libstat::shadow {

inline constexpr unsigned kLeafShift = 19;
inline constexpr uintptr_t kLeafCells = uintptr_t{1} << kLeafShift;

// Cells from here on belong to no address.
inline constexpr uintptr_t kFirstExtraCell = uintptr_t{1} << 45, kExtraCells = uintptr_t{1} << 36;

// Off for allocators that we do not know: a sanitizer has its own plans for the address space.
inline bool joins_leaves = false;

// Null if the cell's leaf is not mapped, and cannot or should not be.
int8_t* find(uintptr_t index, bool create);

// Moves one of the calling thread's windows onto the cell. The three cells after any in a window are mapped
// too.
bool aim(WindowKind kind, uintptr_t index, bool create);

void reset_after_fork();

}  // namespace libstat::shadow
