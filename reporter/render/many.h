// Several runs of one job, such as the ranks of an MPI program: the spread of each figure, and who stands
// out.
#pragma once

#include <string>
#include <vector>

#include "reporter/model/run.h"
#include "reporter/text/terminal.h"

namespace libstat {

std::string render_many(const std::vector<Run>& runs, const Terminal& terminal = {});
std::string render_many_json(const std::vector<Run>& runs);

}  // namespace libstat
