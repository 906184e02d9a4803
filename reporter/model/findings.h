#pragma once

#include <span>

#include "reporter/model/run.h"

namespace libstat {

// Sets the verdict and the advice of an account that covers these processes, where the figures are clear.
void judge(Account& account, std::span<const Process> processes);

}  // namespace libstat
