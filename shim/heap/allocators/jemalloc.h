#pragma once

#include "shim/heap/allocator.h"

namespace libstat::jemalloc {

bool is_in(const LoadedObject& library);
void describe(Allocator& described, bool is_whole);

// Whether mallctl with this name, or mallctlbymib with this MIB, frees every block of an arena.
bool drops_arena(std::string_view setting);
bool drops_arena(std::span<const size_t> mib);

}  // namespace libstat::jemalloc
