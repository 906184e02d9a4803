// Changes which function a symbol reaches, in objects that are already loaded.
#pragma once

#include "shim/platform/arch.h"
#include "shim/platform/elf.h"

namespace libstat {

// Stores into a loaded object, lifting a segment's write protection for as long as it lives.
// A symbol table may share its segment with code, which stays executable meanwhile.
class Patch {
 public:
  explicit Patch(const LoadedObject& object) : object_(object) {}
  Patch(const Patch&) = delete;
  Patch& operator=(const Patch&) = delete;
  ~Patch() { protect_again(); }

  // False if the word is in a segment of code and is no symbol, or if the kernel refuses.
  bool write(const uint64_t& word, uint64_t value, bool is_symbol = false);

  // Every later lookup of the object's `symbol`, by the loader or by dlsym, finds `function`.
  bool redefine(const Elf64_Sym& symbol, const void* function) {
    return ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
           write(symbol.st_value, reinterpret_cast<uintptr_t>(function) - object_.bias(), true);
  }

 private:
  void protect_again();

  const LoadedObject& object_;
  uintptr_t open_start_ = 0;
  uintptr_t open_end_ = 0;
  int protection_ = 0;  // that they had
};

// A sanitizer or the program may have a strlen or a pthread_setspecific of its own, which is not ready to be
// called from inside malloc. This makes the shim's calls go straight to libc.
void bind_imports_to_libc();

// Calls choose(relocation, present target) for each slot through which `object` reaches a symbol, and
// stores what that returns unless it is null.
template <class Choose>
void rebind(const LoadedObject& object, Choose choose) {
  Patch patch(object);
  for (const auto relocations : {object.data_relocations(), object.call_relocations()}) {
    for (const Elf64_Rela& relocation : relocations) {
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      if (type != arch::kJumpSlot && type != arch::kGlobalData && type != arch::kAbsolute) continue;
      const uintptr_t address = object.bias() + relocation.r_offset;
      if (relocation.r_addend != 0 || address % sizeof(uint64_t) != 0) continue;
      const uint64_t& slot = *reinterpret_cast<const uint64_t*>(address);
      const void* chosen = choose(relocation, reinterpret_cast<const void*>(slot));
      if (chosen != nullptr) patch.write(slot, reinterpret_cast<uintptr_t>(chosen));
    }
  }
}

}  // namespace libstat
