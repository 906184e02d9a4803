#pragma once

#include "reporter/symbols/locks.h"
#include "reporter/text/table.h"
#include "reporter/views/view.h"

namespace libstat {

// Each lock, and under it the code that held it and waited for it. `title` heads the column of names.
Table lock_table(const ViewRequest& request, const std::vector<RankedLock>& locks, const char* title);

}  // namespace libstat
