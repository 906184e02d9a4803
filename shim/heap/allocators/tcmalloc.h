#pragma once

#include "shim/heap/allocator.h"

namespace libstat::tcmalloc {

bool is_in(const LoadedObject& library);
void describe(Allocator& described, bool is_whole);

}  // namespace libstat::tcmalloc
