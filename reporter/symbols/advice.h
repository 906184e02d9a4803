// What would bring the names or lines that a module lacks.
#pragma once

#include <optional>
#include <string>

#include "reporter/symbols/locate.h"

namespace libstat {

// Such as "install coreutils-dbgsym" or "build it with -g".
std::string debug_info_advice(const Module& module, const ElfFile& binary, const SymbolOptions& options);

}  // namespace libstat
