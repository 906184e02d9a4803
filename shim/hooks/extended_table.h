// The table behind extended_calls.h, from each allocator's public header.
#pragma once

#include "shim/hooks/extended_calls.h"

namespace libstat::extended {

using enum Shape;

// clang-format off
inline constexpr ExtendedCall kCalls[] = {
    // operator new and delete
    {"_Znwm", plain_new, 0},
    {"_ZnwmSt11align_val_t", aligned_new, 0},
    {"_Znam", plain_new, 0}, {"_ZnwmRKSt9nothrow_t", plain_new, 0}, {"_ZnamRKSt9nothrow_t", plain_new, 0},
    {"_ZnamSt11align_val_t", aligned_new, 0}, {"_ZnwmSt11align_val_tRKSt9nothrow_t", aligned_new, 0},
    {"_ZnamSt11align_val_tRKSt9nothrow_t", aligned_new, 0},
    {"_ZdlPv", release, -1, -1, 0}, {"_ZdlPvm", release, -1, -1, 0},
    {"_ZdlPvRKSt9nothrow_t", release, -1, -1, 0}, {"_ZdlPvSt11align_val_t", release, -1, -1, 0},
    {"_ZdlPvmSt11align_val_t", release, -1, -1, 0},
    {"_ZdlPvSt11align_val_tRKSt9nothrow_t", release, -1, -1, 0}, {"_ZdaPv", release, -1, -1, 0},
    {"_ZdaPvm", release, -1, -1, 0}, {"_ZdaPvRKSt9nothrow_t", release, -1, -1, 0},
    {"_ZdaPvSt11align_val_t", release, -1, -1, 0}, {"_ZdaPvmSt11align_val_t", release, -1, -1, 0},
    {"_ZdaPvSt11align_val_tRKSt9nothrow_t", release, -1, -1, 0},
    // Other names for the malloc family
    {"mi_malloc", as_malloc}, {"mi_malloc_small", as_malloc}, {"tc_malloc", as_malloc},
    {"__libc_malloc", as_malloc},
    {"mi_free", as_free}, {"tc_free", as_free}, {"tc_cfree", as_free}, {"__libc_free", as_free},
    {"cfree", release, -1, -1, 0}, {"vfree", release, -1, -1, 0}, {"__libc_cfree", release, -1, -1, 0},
    {"free_sized", release, -1, -1, 0}, {"free_aligned_sized", release, -1, -1, 0},
    {"__libc_calloc", allocate, 0, 1},
    {"__libc_valloc", allocate, 0}, {"__libc_pvalloc", allocate, 0},
    {"__libc_memalign", allocate, 1}, {"_aligned_malloc", allocate, 1},
    {"__posix_memalign", allocate_into, 2},
    {"__libc_realloc", resize, 1, -1, 0},
    {"reallocf", resize_or_free, 1, -1, 0},
    {"strdup", copy_string}, {"strndup", copy_string}, {"realpath", copy_string, -1, -1, 1},
    // jemalloc
    {"mallocx", allocate, 0},
    {"rallocx", resize, 1, -1, 0},
    {"xallocx", resize_in_place, 1, -1, 0},
    {"dallocx", release, -1, -1, 0}, {"sdallocx", release, -1, -1, 0},
    {"mallctl", control}, {"mallctlbymib", control_by_mib},
    // tcmalloc
    {"tc_malloc_skip_new_handler", allocate, 0}, {"tc_valloc", allocate, 0}, {"tc_pvalloc", allocate, 0},
    {"tc_calloc", allocate, 0, 1},
    {"tc_memalign", allocate, 1},
    {"tc_posix_memalign", allocate_into, 2},
    {"tc_realloc", resize, 1, -1, 0},
    {"tc_new", plain_new, 0}, {"tc_new_nothrow", plain_new, 0}, {"tc_newarray", plain_new, 0},
    {"tc_newarray_nothrow", plain_new, 0},
    {"tc_new_aligned", aligned_new, 0}, {"tc_new_aligned_nothrow", aligned_new, 0},
    {"tc_newarray_aligned", aligned_new, 0}, {"tc_newarray_aligned_nothrow", aligned_new, 0},
    {"tc_free_sized", release, -1, -1, 0}, {"tc_delete", release, -1, -1, 0},
    {"tc_delete_sized", release, -1, -1, 0}, {"tc_delete_nothrow", release, -1, -1, 0},
    {"tc_delete_aligned", release, -1, -1, 0}, {"tc_delete_sized_aligned", release, -1, -1, 0},
    {"tc_delete_aligned_nothrow", release, -1, -1, 0}, {"tc_deletearray", release, -1, -1, 0},
    {"tc_deletearray_sized", release, -1, -1, 0}, {"tc_deletearray_nothrow", release, -1, -1, 0},
    {"tc_deletearray_aligned", release, -1, -1, 0}, {"tc_deletearray_sized_aligned", release, -1, -1, 0},
    {"tc_deletearray_aligned_nothrow", release, -1, -1, 0},
    // mimalloc
    {"mi_zalloc", allocate, 0}, {"mi_zalloc_aligned", allocate, 0}, {"mi_zalloc_aligned_at", allocate, 0},
    {"mi_zalloc_small", allocate, 0}, {"mi_malloc_aligned", allocate, 0},
    {"mi_malloc_aligned_at", allocate, 0}, {"mi_valloc", allocate, 0}, {"mi_pvalloc", allocate, 0},
    {"mi_calloc", allocate, 0, 1}, {"mi_calloc_aligned", allocate, 0, 1},
    {"mi_calloc_aligned_at", allocate, 0, 1}, {"mi_mallocn", allocate, 0, 1}, {"mi_new_n", allocate, 0, 1},
    {"mi_heap_malloc", allocate, 1}, {"mi_heap_malloc_aligned", allocate, 1},
    {"mi_heap_malloc_aligned_at", allocate, 1}, {"mi_heap_zalloc", allocate, 1},
    {"mi_heap_zalloc_aligned", allocate, 1}, {"mi_heap_zalloc_aligned_at", allocate, 1},
    {"mi_heap_malloc_small", allocate, 1}, {"mi_heap_alloc_new", allocate, 1}, {"mi_memalign", allocate, 1},
    {"mi_aligned_alloc", allocate, 1},
    {"mi_heap_calloc", allocate, 1, 2}, {"mi_heap_calloc_aligned", allocate, 1, 2},
    {"mi_heap_calloc_aligned_at", allocate, 1, 2}, {"mi_heap_mallocn", allocate, 1, 2},
    {"mi_heap_alloc_new_n", allocate, 1, 2},
    {"mi_new", plain_new, 0}, {"mi_new_nothrow", plain_new, 0},
    {"mi_new_aligned", aligned_new, 0}, {"mi_new_aligned_nothrow", aligned_new, 0},
    {"mi_posix_memalign", allocate_into, 2},
    {"mi_strdup", copy_string}, {"mi_strndup", copy_string}, {"mi_mbsdup", copy_string},
    {"mi_heap_strdup", copy_string}, {"mi_heap_strndup", copy_string},
    {"mi_realpath", copy_string, -1, -1, 1},
    {"mi_heap_realpath", copy_string, -1, -1, 2},
    {"mi_wcsdup", copy_wide_string},
    {"mi_realloc", resize, 1, -1, 0}, {"mi_realloc_aligned", resize, 1, -1, 0},
    {"mi_realloc_aligned_at", resize, 1, -1, 0}, {"mi_rezalloc", resize, 1, -1, 0},
    {"mi_rezalloc_aligned", resize, 1, -1, 0}, {"mi_rezalloc_aligned_at", resize, 1, -1, 0},
    {"mi_new_realloc", resize, 1, -1, 0}, {"mi_expand", resize, 1, -1, 0}, {"mi__expand", resize, 1, -1, 0},
    {"mi_recalloc", resize, 1, 2, 0}, {"mi_recalloc_aligned", resize, 1, 2, 0},
    {"mi_recalloc_aligned_at", resize, 1, 2, 0}, {"mi_reallocn", resize, 1, 2, 0},
    {"mi_reallocarray", resize, 1, 2, 0}, {"mi_new_reallocn", resize, 1, 2, 0},
    {"mi_aligned_recalloc", resize, 1, 2, 0}, {"mi_aligned_offset_recalloc", resize, 1, 2, 0},
    {"mi_heap_realloc", resize, 2, -1, 1}, {"mi_heap_realloc_aligned", resize, 2, -1, 1},
    {"mi_heap_realloc_aligned_at", resize, 2, -1, 1}, {"mi_heap_rezalloc", resize, 2, -1, 1},
    {"mi_heap_rezalloc_aligned", resize, 2, -1, 1}, {"mi_heap_rezalloc_aligned_at", resize, 2, -1, 1},
    {"mi_heap_recalloc", resize, 2, 3, 1}, {"mi_heap_recalloc_aligned", resize, 2, 3, 1},
    {"mi_heap_recalloc_aligned_at", resize, 2, 3, 1}, {"mi_heap_reallocn", resize, 2, 3, 1},
    {"mi_reallocf", resize_or_free, 1, -1, 0},
    {"mi_heap_reallocf", resize_or_free, 2, -1, 1},
    {"mi_cfree", release, -1, -1, 0}, {"mi_free_size", release, -1, -1, 0},
    {"mi_free_size_aligned", release, -1, -1, 0}, {"mi_free_aligned", release, -1, -1, 0},
    {"mi_heap_destroy", destroy_heap},
};
// clang-format on

}  // namespace libstat::extended
