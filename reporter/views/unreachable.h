// The part of `statreport leaks` that shows what a scan found.
#pragma once

#include "reporter/views/view.h"

namespace libstat {

std::string unreachable_text(const ViewRequest& request);

// Null if no scan has a result.
Json unreachable_json(const ViewRequest& request);
Json unreachable_schema();

}  // namespace libstat
