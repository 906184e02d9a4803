#include "shim/stacks/dense_blocks.h"

#include "shim/platform/flat_map.h"

namespace libstat::dense_blocks {
namespace {

constexpr size_t kRowCells = 512;
constexpr size_t kSlabRows = 64;

FlatMap<uint32_t*> rows;  // by 1 + the number of their first cell / kRowCells
uint32_t* spare_row;
size_t spare_row_count;

uint32_t* add_row() {
  if (spare_row_count == 0) {
    spare_row = static_cast<uint32_t*>(map_table(kSlabRows * kRowCells * sizeof *spare_row));
    if (spare_row == nullptr) return nullptr;
    spare_row_count = kSlabRows;
  }
  return spare_row + --spare_row_count * kRowCells;
}

}  // namespace

uint32_t* find(uintptr_t address, bool create) {
  const uintptr_t cell = address >> cell_shift;
  uint32_t** row = create ? rows.find_or_add(1 + cell / kRowCells) : rows.find(1 + cell / kRowCells);
  if (row != nullptr && *row == nullptr && create) *row = add_row();
  return row == nullptr || *row == nullptr ? nullptr : *row + cell % kRowCells;
}

void clear(bool consistent) {
  rows.clear(consistent);
  spare_row_count = 0;
}

}  // namespace libstat::dense_blocks
