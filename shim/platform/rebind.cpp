#include "shim/platform/rebind.h"

#include <sys/mman.h>

#include "shim/platform/atomic.h"
#include "shim/platform/kernel.h"
#include "shim/platform/pages.h"

namespace libstat {

bool Patch::write(const uint64_t& word, uint64_t value, bool is_symbol) {
  if (word == value) return true;
  const uintptr_t address = address_of(&word);
  if (address < open_start_ || address >= open_end_) {
    const size_t page = page_bytes();
    bool loaded = false;
    bool is_code = false;
    uintptr_t protected_start = 0;
    uintptr_t protected_end = 0;
    for (const Elf64_Phdr& segment : object_.segments()) {
      const uintptr_t start = object_.bias() + segment.p_vaddr;
      uintptr_t end = start + segment.p_memsz;
      // The loader leaves the last part page of RELRO writable.
      if (segment.p_type == PT_GNU_RELRO) end = end / page * page;
      if ((segment.p_type != PT_LOAD && segment.p_type != PT_GNU_RELRO) || address < start || address >= end)
        continue;
      loaded = true;
      is_code = segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0;
      if (is_code && !is_symbol) return false;
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0) continue;
      protected_start = start / page * page;
      // The symbols come first, and the code after them is left alone.
      protected_end = round_up(is_code ? address + 1 : end, page);
    }
    if (!loaded) return false;
    if (protected_end != 0) {
      protect_again();
      protection_ = is_code ? PROT_READ | PROT_EXEC : PROT_READ;
      if (Kernel::call(SYS_mprotect, protected_start, protected_end - protected_start,
                       protection_ | PROT_WRITE) != 0) {
        return false;
      }
      open_start_ = protected_start;
      open_end_ = protected_end;
    }
  }
  store(const_cast<uint64_t&>(word), value);
  return true;
}

void bind_imports_to_libc() {
  const LoadedObject shim = LoadedObject::shim();
  const LoadedObject libc = LoadedObject::libc();
  rebind(shim, [&](const Elf64_Rela& relocation, const void* target) -> const void* {
    if (target == nullptr || LoadedObject::containing(target) == libc) return nullptr;
    const Elf64_Sym* symbol = libc.symbol(shim.name_of(relocation));
    const bool is_function = symbol != nullptr && ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT;
    return is_function ? libc.function(shim.name_of(relocation)) : nullptr;
  });
}

void Patch::protect_again() {
  if (open_end_ != 0) Kernel::call(SYS_mprotect, open_start_, open_end_ - open_start_, protection_);
  open_start_ = open_end_ = 0;
}

}  // namespace libstat
