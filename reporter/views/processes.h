#pragma once

#include "reporter/model/run.h"
#include "reporter/text/table.h"

namespace libstat {

// Each process is followed by its children, and then by the image that replaced it.
Table process_table(const Run& run, const Terminal& terminal);

}  // namespace libstat
