#include "shim/hooks/exports.h"

#include "shim/hooks/next.h"
#include "shim/platform/find_object.h"
#include "shim/platform/libc.h"
#include "shim/platform/rebind.h"

namespace libstat {
namespace {

// Indexes of symbol versions. The second follows from the order of the version script.
constexpr uint16_t kAnyVersion = VER_NDX_GLOBAL, kOldestVersion = 3;

// Sanitizers look this one up. It is not libc's.
bool stands_alone(Symbol symbol) {
  return symbol == Symbol::__asan_default_options;
}

// Under a hidden version, neither dlsym nor a weak reference finds a hook. A library that is linked against
// libpthread still does, so threads are seen when a plugin brings that in.
void hide_if_lacking(const LoadedObject& shim, Symbol symbol) {
  const Elf64_Sym* hook = shim.symbol(name_of(symbol));
  if (hook != nullptr && !stands_alone(symbol) && !next_definer_of(name_of(symbol)))
    shim.version_of(*hook) = kHiddenVersion | kOldestVersion;
}

// musl's loader knows no versions, and passes over the hidden ones: see LIBSTAT_COMMON_WORD.
void show_if_libcs(const LoadedObject& shim, Symbol symbol) {
  const char* name = name_of(symbol);
  const Elf64_Sym* hook = shim.symbol(name) == nullptr ? shim.symbol(name, false) : nullptr;
  if (hook != nullptr && next_definer_of(name).is_part_of_libc()) shim.version_of(*hook) = kAnyVersion;
}

// The loader has bound these slots by the exports as they were.
void correct_slots(const LoadedObject& object, const LoadedObject& shim, const LoadedObject& libc) {
  const LoadedObject::Extent ours = LoadedObject::extent_at(_DYNAMIC);
  const LoadedObject::Extent libcs =
      libc::is_musl() ? LoadedObject::extent_at(libc.map()->l_ld) : LoadedObject::Extent{};
  Patch patch(object);
  // Every store goes through `patch`, since rebind() cannot store a null pointer.
  rebind(object, [&](const Elf64_Rela& relocation, const void* /*target*/) -> const void* {
    const uint64_t& slot = *reinterpret_cast<const uint64_t*>(object.bias() + relocation.r_offset);
    const char* name = object.name_of(relocation);
    if (slot >= ours.start && slot < ours.end) {
      if (object.is_weak(relocation) && shim.symbol(name) == nullptr && !next_definer_of(name))
        patch.write(slot, 0);
    } else if (slot >= libcs.start && slot < libcs.end) {
      if (const Elf64_Sym* hook = shim.symbol(name); hook != nullptr)
        patch.write(slot, shim.bias() + hook->st_value);
    }
    return nullptr;
  });
}

}  // namespace

void fit_exports_to_libc() {
  if (libc_finds_objects()) return;
  remember_lasting_objects();
  const LoadedObject shim = LoadedObject::shim();
  const LoadedObject libc = LoadedObject::libc();
  for (size_t index = 0; index < static_cast<size_t>(Symbol::count); index++) {
    hide_if_lacking(shim, static_cast<Symbol>(index));
    if (libc::is_musl()) show_if_libcs(shim, static_cast<Symbol>(index));
  }
  if (!is_ahead_of_libc()) return;
  for (LoadedObject object = LoadedObject::executable(); object; object = object.next()) {
    if (!object.is_part_of_libc() && !object.is_copy_of_shim()) correct_slots(object, shim, libc);
  }
}

}  // namespace libstat
