#pragma once

#include "reporter/model/run.h"

namespace libstat {

// The timeline in few enough rows for a table. Each row has the highest heap and RSS since the one before.
std::vector<TimelinePoint> thinned_timeline(const Run& run);

}  // namespace libstat
