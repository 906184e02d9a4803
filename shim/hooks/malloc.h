#pragma once

#include "shim/hooks/next.h"

namespace libstat {

LIBSTAT_DECLARE_HOOK(void*, malloc, (size_t bytes));
LIBSTAT_DECLARE_HOOK(void*, calloc, (size_t count, size_t each_bytes));
LIBSTAT_DECLARE_HOOK(void*, realloc, (void* address, size_t bytes));
LIBSTAT_DECLARE_HOOK(void*, reallocarray, (void* address, size_t count, size_t each_bytes));
LIBSTAT_DECLARE_HOOK(void, free, (void* address));
LIBSTAT_DECLARE_HOOK(int, posix_memalign, (void** result, size_t alignment, size_t bytes));
LIBSTAT_DECLARE_HOOK(void*, aligned_alloc, (size_t alignment, size_t bytes));
LIBSTAT_DECLARE_HOOK(void*, memalign, (size_t alignment, size_t bytes));
LIBSTAT_DECLARE_HOOK(void*, valloc, (size_t bytes));
LIBSTAT_DECLARE_HOOK(void*, pvalloc, (size_t bytes));

}  // namespace libstat
