#include "shim/platform/find_object.h"

#include <dlfcn.h>

#include <algorithm>
#include <utility>

#include "shim/platform/atomic.h"
#include "shim/platform/kernel.h"
#include "shim/platform/libc.h"
#include "shim/platform/pages.h"
#include "shim/platform/unwind_index.h"

namespace libstat {

[[gnu::weak, gnu::visibility("default")]] int libc_find_object(void* address, dl_find_object* found) asm(
    "__real__dl_find_object");
int find_object(void* address, dl_find_object* found) asm("__wrap__dl_find_object");

namespace {

using Headers = std::span<const Elf64_Phdr>;

// Null until it is known, and on musl, which never unloads.
const link_map* last_lasting_object;

bool is_readable_word(uintptr_t address) {
  // The kernel reads the mask before it rejects `how`.
  return address != 0 && Kernel::call(SYS_rt_sigprocmask, -1, address, nullptr, sizeof(uint64_t)) == -EINVAL;
}

Headers if_they_describe(const link_map& map, Headers headers) {
  const auto dynamic = std::ranges::find(headers, PT_DYNAMIC, &Elf64_Phdr::p_type);
  return dynamic != headers.end() && map.l_addr + dynamic->p_vaddr == address_of(map.l_ld) ? headers
                                                                                           : Headers{};
}

// Calls nothing of libc's, since bind_imports_to_libc() needs it first.
Headers headers_on_page(const link_map& map, uintptr_t page) {
  constexpr uint32_t kElfMagic = 0x464c'457f;
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(page);
  if (static_cast<uint32_t>(word_at(page)) != kElfMagic || header.e_phoff > page_bytes() ||
      header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr) > page_bytes())
    return {};
  return if_they_describe(map, {reinterpret_cast<const Elf64_Phdr*>(page + header.e_phoff), header.e_phnum});
}

uintptr_t first_symbol_table(const link_map& map) {
  uintptr_t first = UINTPTR_MAX;
  for (const Elf64_Dyn* entry = map.l_ld; entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag == DT_GNU_HASH || entry->d_tag == DT_HASH || entry->d_tag == DT_SYMTAB)
      first = std::min(first, loaded_address(map, entry->d_un.d_ptr));
  }
  return first;
}

bool describe_if_holding(link_map& map, uintptr_t address, dl_find_object& found) {
  // The kernel leaves the space between the loader's segments free, and other objects may be put there.
  const bool may_have_gaps = map.l_addr == libc::loader_state().r_ldbase && !libc::is_musl();
  uintptr_t start = UINTPTR_MAX;
  uintptr_t end = 0;
  uintptr_t unwind_index = 0;
  for (const Elf64_Phdr& segment : program_headers_of(map)) {
    const uintptr_t at = map.l_addr + segment.p_vaddr;
    if (segment.p_type == PT_GNU_EH_FRAME) unwind_index = at;
    if (segment.p_type != PT_LOAD) continue;
    const uintptr_t first_page = at / page_bytes() * page_bytes();
    if (may_have_gaps && address - first_page >= at + segment.p_memsz - first_page) continue;
    start = std::min(start, first_page);
    end = std::max(end, at + segment.p_memsz);
  }
  if (address < start || address >= end) return false;
  if (unwind_index == 0 && libc::is_musl()) unwind_index = address_of(make_unwind_index(map));
  found.dlfo_flags = 0;
  found.dlfo_map_start = reinterpret_cast<void*>(start);
  found.dlfo_map_end = reinterpret_cast<void*>(end);
  found.dlfo_link_map = &map;
  found.dlfo_eh_frame = reinterpret_cast<void*>(unwind_index);
  return true;
}

// An object's code lies below its dynamic section and most of its data above, so only the nearest on each
// side can hold an address. No other object's memory is read.
struct Neighbour {
  link_map* map = nullptr;
  uintptr_t distance = UINTPTR_MAX;
  bool may_unload = false;
};
struct Neighbours {
  Neighbour above, below;
};

// False if the list changed under the walk. Each entry is believed only if it is still linked afterwards.
bool find_neighbours(uintptr_t address, Neighbours& found) {
  found = {};
  bool may_unload = false;
  for (link_map *previous = nullptr, *map = libc::loader_state().r_map; map != nullptr;) {
    const uintptr_t bias = load(map->l_addr);
    const uintptr_t dynamic = address_of(load(map->l_ld));
    link_map* next = load(map->l_next);
    if (may_unload && (load(map->l_prev) != previous || load(previous->l_next) != map)) return false;
    // The bias of a prelinked library may be negative, and the subtractions allow for that.
    if (address < dynamic && address - bias < dynamic - bias && dynamic - address < found.above.distance)
      found.above = {map, dynamic - address, may_unload};
    if (dynamic != 0 && address >= dynamic && address - dynamic < found.below.distance)
      found.below = {map, address - dynamic, may_unload};
    may_unload |= map == last_lasting_object;
    previous = std::exchange(map, next);
  }
  return true;
}

// For an object that the caller's address does not keep loaded.
bool is_staying(const Neighbour& neighbour, uintptr_t address) {
  return !neighbour.may_unload || (is_readable_word(address - neighbour.distance) &&
                                   load(libc::loader_state().r_state) != r_debug::RT_DELETE &&
                                   address_of(load(neighbour.map->l_ld)) == address - neighbour.distance &&
                                   load(load(neighbour.map->l_prev)->l_next) == neighbour.map);
}

[[gnu::noinline]] int search_loader_list(uintptr_t address, dl_find_object& found) {
  constexpr int kMostTries = 4;
  Neighbours near;
  for (int tries = 1; !find_neighbours(address, near); tries++) {
    if (tries == kMostTries) return -1;
  }
  const bool is_found = (near.above.map != nullptr && describe_if_holding(*near.above.map, address, found)) ||
                        (near.below.map != nullptr && is_staying(near.below, address) &&
                         describe_if_holding(*near.below.map, address, found));
  return is_found ? 0 : -1;
}

}  // namespace

bool libc_finds_objects() {
  return libc_find_object != nullptr;
}

Headers program_headers_of(const link_map& map) {
  if (map.l_ld == nullptr) return {};
  if (&map == libc::loader_state().r_map) {
    // They may be the loader's own, when the program is run as `ld.so PROGRAM`.
    const Headers given(reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM));
    if (!if_they_describe(map, given).empty()) return given;
  }
  if (dl_find_object found; libc_finds_objects())
    return libc_find_object(map.l_ld, &found) == 0 ? headers_on_page(map, address_of(found.dlfo_map_start))
                                                   : Headers{};
  // Linkers put a symbol table on the page of the headers, but patchelf moves it.
  const uintptr_t table = first_symbol_table(map);
  const Headers beside =
      table == UINTPTR_MAX ? Headers{} : headers_on_page(map, table / page_bytes() * page_bytes());
  return beside.empty() && is_readable_word(map.l_addr) ? headers_on_page(map, map.l_addr) : beside;
}

void remember_lasting_objects() {
  if (libc::is_musl()) return;
  const link_map* last = libc::loader_state().r_map;
  while (last->l_next != nullptr) last = last->l_next;
  last_lasting_object = last;
}

int find_object(void* address, dl_find_object* found) {
  return libc_finds_objects() ? libc_find_object(address, found)
                              : search_loader_list(address_of(address), *found);
}

}  // namespace libstat
