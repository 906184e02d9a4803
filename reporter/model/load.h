#pragma once

#include <string>

#include "reporter/model/run.h"

namespace libstat {

// Reads a trace, finished or not. Throws Error if nothing sound can be had from it.
Run load_run(const std::string& path);

}  // namespace libstat
