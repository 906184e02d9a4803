#pragma once

#include "reporter/model/run.h"
#include "reporter/text/table.h"

namespace libstat {

Table size_table(const Run& run, const Terminal& terminal);

}  // namespace libstat
