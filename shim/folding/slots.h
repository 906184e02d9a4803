// The run's table of slots: see format/folding.h. Each change is one atomic store, so no process waits for
// another, and any may be killed at any instruction.
#pragma once

#include <optional>

#include "shim/format/folding.h"
#include "shim/trace/file.h"

namespace libstat::folding {

// Null until some process has made it, and this one has called find_table().
inline format::SlotTable* table = nullptr;

// Maps the table if there is one. Makes it if `process_count` processes are enough to need it.
void find_table(uint32_t process_count);

// The slot that `pid` holds, unless it is known to have gone.
std::optional<size_t> slot_of(int32_t pid);

// Takes the first slot whose tenant has gone. That tenant's records are still there.
std::optional<size_t> take_slot(int32_t pid);

// For the tenant's parent. False if `wait.pid` has no slot.
bool pass_wait(const format::ChildRecord& wait);

// Whether a process that ended so is to keep its own records. `wait_status` is empty if its end was not seen.
bool keeps_failure(std::optional<int> wait_status);
bool keeps_heavy(const uint64_t (&measures)[format::SlotTable::kMeasureCount]);

}  // namespace libstat::folding
