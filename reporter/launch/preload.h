// What goes into LD_PRELOAD.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reporter/launch/allocator.h"

namespace libstat {

// libstat.so, beside this executable or in ../lib. Throws Error if it is in neither.
std::string find_shim();

// "LD_PRELOAD=...": the shim, then the allocator, then whatever was preloaded already.
std::string preload_variable(const std::optional<std::string>& shim,
                             const std::optional<Allocator>& allocator);

// A name for the library that the loader will not split or expand.
std::string preloadable(const std::string& library);

}  // namespace libstat
