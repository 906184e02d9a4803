// Wording that the tables and the exports share.
#pragma once

#include "reporter/model/run.h"

namespace libstat {

// "exited with 0", "killed by SIGKILL", "replaced by exec", "running" or "end unknown".
std::string end_text(const End& end);

}  // namespace libstat
