#include "shim/platform/elf.h"

#include <dlfcn.h>

#include <cstring>

#include "shim/platform/find_object.h"
#include "shim/platform/libc.h"
#include "shim/platform/pages.h"

extern "C" [[gnu::visibility("default")]] const char libstat_shim = 0;

namespace libstat {
namespace {

constexpr char kShimMark[] = "libstat_shim";

const char* libc_mark() {
  return libc::is_musl() ? "_dl_debug_addr" : "gnu_get_libc_version";
}

// Not strcmp: see bind_imports_to_libc(), which has to look symbols up first.
bool is_same_name(const char* left, const char* right) {
  for (; *left == *right; left++, right++) {
    if (*left == '\0') return true;
  }
  return false;
}

}  // namespace

LoadedObject::LoadedObject(link_map* map) : map_(map) {
  if (map == nullptr) return;
  symbols_ = dynamic_table<Elf64_Sym>(DT_SYMTAB);
  strings_ = dynamic_table<char>(DT_STRTAB);
  gnu_hash_ = dynamic_table<uint32_t>(DT_GNU_HASH);
}

LoadedObject::Extent LoadedObject::extent_at(const void* address) {
  dl_find_object found;
  if (_dl_find_object(const_cast<void*>(address), &found) != 0) return {};
  return {found.dlfo_link_map, address_of(found.dlfo_map_start), address_of(found.dlfo_map_end)};
}

LoadedObject LoadedObject::containing(const void* address) {
  return LoadedObject(extent_at(address).map);
}

LoadedObject LoadedObject::shim() {
  return containing(_DYNAMIC);
}

LoadedObject LoadedObject::executable() {
  return LoadedObject(libc::loader_state().r_map);
}

LoadedObject LoadedObject::libc() {
  return definer_of(libc_mark(), executable());
}

std::string_view LoadedObject::path() const {
  // musl names the executable. Like old versions of glibc, it does not name the vDSO.
  if (map_->l_prev == nullptr && map_ == libc::loader_state().r_map) return "";
  return map_->l_name[0] != '\0' ? map_->l_name : "linux-vdso.so.1";
}

bool LoadedObject::is_part_of_libc() const {
  if (map_ == nullptr) return false;
  const uint64_t soname = dynamic_value(DT_SONAME);
  return symbol(libc_mark()) != nullptr ||
         (soname != 0 && (is_same_name(strings_ + soname, "libpthread.so.0") ||
                          is_same_name(strings_ + soname, "libdl.so.2")));
}

bool LoadedObject::is_copy_of_shim() const {
  return symbol(kShimMark) != nullptr;
}

std::string_view LoadedObject::file_name() const {
  std::string_view name = path();
  name.remove_prefix(name.rfind('/') + 1);
  return name;
}

uint64_t LoadedObject::dynamic_value(int64_t tag) const {
  for (const Elf64_Dyn* entry = map_->l_ld; entry != nullptr && entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

template <class T>
const T* LoadedObject::dynamic_table(int64_t tag) const {
  return reinterpret_cast<const T*>(loaded_address(*map_, dynamic_value(tag)));
}

std::span<const Elf64_Phdr> LoadedObject::segments() const {
  return program_headers_of(*map_);
}

std::span<const uint8_t> LoadedObject::build_id() const {
  for (const Elf64_Phdr& segment : segments()) {
    const auto* at = reinterpret_cast<const uint8_t*>(bias() + segment.p_vaddr);
    if (segment.p_type != PT_NOTE || containing(at) != *this) continue;
    const uint64_t alignment = segment.p_align == 8 ? 8 : 4;
    for (const uint8_t* end = at + segment.p_memsz; at + sizeof(Elf64_Nhdr) <= end;) {
      const auto* note = reinterpret_cast<const Elf64_Nhdr*>(at);
      const uint8_t* body = at + round_up(sizeof *note + note->n_namesz, alignment);
      at = body + round_up(note->n_descsz, alignment);
      if (at <= end && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
          std::memcmp(note + 1, "GNU", 4) == 0) {
        return {body, note->n_descsz};
      }
    }
  }
  return {};
}

bool LoadedObject::defines(uint32_t index, const char* name, bool default_version) const {
  const Elf64_Sym& candidate = symbols_[index];
  if (candidate.st_shndx == SHN_UNDEF || !is_same_name(strings_ + candidate.st_name, name)) return false;
  const auto* versions = dynamic_table<uint16_t>(DT_VERSYM);
  const bool is_hidden = versions != nullptr && (versions[index] & kHiddenVersion) != 0;
  // glibc's debugging malloc hides every name from the linker, but the loader still binds to them.
  return default_version != is_hidden || (is_hidden && file_name().starts_with("libc_malloc_debug"));
}

const Elf64_Sym* LoadedObject::symbol(const char* name, bool default_version, const Elf64_Sym* after) const {
  const auto is_wanted = [&](uint32_t index) {
    return (after == nullptr || symbols_ + index > after) && defines(index, name, default_version);
  };
  if (map_ == nullptr) return nullptr;
  if (gnu_hash_ == nullptr) {
    const auto* old_hash = dynamic_table<uint32_t>(DT_HASH);
    for (uint32_t index = 0; old_hash != nullptr && index < old_hash[1]; index++) {
      if (is_wanted(index)) return symbols_ + index;
    }
    return nullptr;
  }
  uint32_t hash = 5381;
  for (const char* letter = name; *letter != '\0'; letter++) hash = hash * 33 + static_cast<uint8_t>(*letter);
  // Four words (bucket count, first hashed symbol, filter size, filter shift), the filter, the buckets, the
  // chains.
  const uint32_t* buckets = gnu_hash_ + 4 + size_t{2} * gnu_hash_[2];
  const uint32_t* chains = buckets + gnu_hash_[0] - gnu_hash_[1];
  for (uint32_t index = gnu_hash_[0] == 0 ? 0 : buckets[hash % gnu_hash_[0]]; index != 0; index++) {
    if ((chains[index] | 1) == (hash | 1) && is_wanted(index)) return symbols_ + index;
    if ((chains[index] & 1) != 0) break;
  }
  return nullptr;
}

void* LoadedObject::function(const char* name, bool default_version) const {
  const Elf64_Sym* found = symbol(name, default_version);
  if (found == nullptr) return nullptr;
  void* address = reinterpret_cast<void*>(bias() + found->st_value);
  if (ELF64_ST_TYPE(found->st_info) != STT_GNU_IFUNC) return address;
  return reinterpret_cast<void* (*)(unsigned long)>(address)(getauxval(AT_HWCAP));
}

std::span<const Elf64_Rela> LoadedObject::data_relocations() const {
  // The relative ones come first, and name no symbol.
  return std::span(dynamic_table<Elf64_Rela>(DT_RELA), dynamic_value(DT_RELASZ) / sizeof(Elf64_Rela))
      .subspan(dynamic_value(DT_RELACOUNT));
}

std::span<const Elf64_Rela> LoadedObject::call_relocations() const {
  return {dynamic_table<Elf64_Rela>(DT_JMPREL), dynamic_value(DT_PLTRELSZ) / sizeof(Elf64_Rela)};
}

const char* LoadedObject::name_of(const Elf64_Rela& relocation) const {
  return strings_ + symbols_[ELF64_R_SYM(relocation.r_info)].st_name;
}

bool LoadedObject::is_weak(const Elf64_Rela& relocation) const {
  return ELF64_ST_BIND(symbols_[ELF64_R_SYM(relocation.r_info)].st_info) == STB_WEAK;
}

uint16_t& LoadedObject::version_of(const Elf64_Sym& symbol) const {
  return const_cast<uint16_t&>(dynamic_table<uint16_t>(DT_VERSYM)[&symbol - symbols_]);
}

LoadedObject definer_in_libc(const char* name) {
  LoadedObject found = definer_of(name, LoadedObject::executable());
  while (found && !found.is_part_of_libc()) found = definer_of(name, found.next());
  return found;
}

LoadedObject next_definer_of(const char* name) {
  LoadedObject found = LoadedObject::shim();
  do found = definer_of(name, found.next());
  while (found && found.is_copy_of_shim());
  return found || LoadedObject::libc().symbol(name) == nullptr ? found : LoadedObject::libc();
}

bool is_ahead_of_libc() {
  return definer_of(libc_mark(), LoadedObject::shim()) == LoadedObject::libc();
}

bool is_first_copy_of_shim() {
  return definer_of(kShimMark, LoadedObject::executable()) == LoadedObject::shim();
}

LoadedObject definer_of(const char* name, LoadedObject first) {
  while (first && first.symbol(name) == nullptr) first = first.next();
  return first;
}

}  // namespace libstat
