// The allocators of AddressSanitizer, LeakSanitizer, MemorySanitizer and ThreadSanitizer.
#pragma once

#include "shim/heap/allocator.h"

namespace libstat::sanitizer {

bool is_in(const LoadedObject& library);
void describe(Allocator& described);

// A sanitizer that is linked into the executable comes before any preload, but offers to report its calls.
using AfterAllocation = void (*)(void* block, size_t bytes);
using BeforeFree = void (*)(void* block);
bool can_report_calls(const LoadedObject& library);
bool report_calls(const LoadedObject& library, AfterAllocation after_allocation, BeforeFree before_free);

}  // namespace libstat::sanitizer
