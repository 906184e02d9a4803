#include "shim/stacks/unwind_tables.h"

#include "shim/platform/arch.h"

namespace libstat {

// libgcc's `dwarf_eh_bases` (unwind-dw2-fde.h).
struct TableBases {
  void *text, *data, *function;
};
const void* real_find_table(void* address, TableBases* bases) asm("__real__Unwind_Find_FDE");
const void* find_table_or_stop(void* address, TableBases* bases) asm("__wrap__Unwind_Find_FDE");

namespace {

// Never called. Its table says that it has no caller.
void outermost_frame() {
  asm volatile(".cfi_undefined %c0" : : "i"(arch::kReturnAddressColumn));
}

}  // namespace

std::span<const uint8_t> unwind_table_of(uintptr_t address) {
  TableBases bases{};
  const auto* length =
      static_cast<const uint32_t*>(real_find_table(reinterpret_cast<void*>(address), &bases));
  if (length == nullptr) return {};
  return {reinterpret_cast<const uint8_t*>(length + 1), *length};
}

// The link sends GCC's look-ups here. Where there is no table, GCC would read the code at the address to look
// for a signal frame, and generated code or a coroutine's last frame may not be readable.
const void* find_table_or_stop(void* address, TableBases* bases) {
  if (const void* table = real_find_table(address, bases); table != nullptr) return table;
  const void* table = real_find_table(reinterpret_cast<void*>(outermost_frame), bases);
  // The whole table then applies, wherever the address is.
  bases->function = nullptr;
  return table;
}

}  // namespace libstat
