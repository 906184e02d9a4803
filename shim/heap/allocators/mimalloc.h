#pragma once

#include "shim/heap/allocator.h"

namespace libstat::mimalloc {

bool is_in(const LoadedObject& library);
void describe(Allocator& described, bool is_whole);

// Visits each slot that is in use. An aligned block starts some way into its slot.
using VisitSlot = void (*)(char* slot, size_t slot_bytes);
void for_each_slot(void* heap, VisitSlot visit);

// The size of a string that `duplicate`, the real mi_wcsdup, made.
size_t wide_string_bytes(const void* string, void* (*duplicate)(const void*));

}  // namespace libstat::mimalloc
