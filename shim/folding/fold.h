// Adding the records of a process that has gone to its slot's totals.
#pragma once

#include <span>

#include "shim/format/folding.h"
#include "shim/trace/file.h"

namespace libstat::folding {

struct Departed {
  std::span<const trace::Extent> extents;  // of its images, oldest image first
  const format::ChildRecord& wait;         // which may be of another process
};

// Adds to `totals`, and returns false if the process is to be kept instead.
bool fold(const Departed& departed, format::FoldedTotals& totals);

// Puts the wait among its own records.
void keep(const Departed& departed);

// Zeros if the wait gave no counts.
format::KernelTotals counts_of(const format::ChildRecord& wait);
// Atomically, field by field.
void add_counts(format::KernelTotals& sum, const format::KernelTotals& part);

}  // namespace libstat::folding
