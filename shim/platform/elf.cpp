#include "shim/platform/elf.h"

#include <dlfcn.h>

#include <cstring>

#include "shim/platform/pages.h"

extern "C" [[gnu::visibility("default")]] const char libstat_shim = 0;

namespace libstat {
namespace {

constexpr char kShimMark[] = "libstat_shim";
constexpr char kLibcMark[] = "gnu_get_libc_version";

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
  return LoadedObject(_r_debug.r_map);
}

LoadedObject LoadedObject::libc() {
  return definer_of(kLibcMark, executable());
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
  const uint64_t value = dynamic_value(tag);
  // The loader has added the bias already, unless the dynamic section is read-only.
  return reinterpret_cast<const T*>(value == 0 || value >= bias() ? value : value + bias());
}

std::span<const Elf64_Phdr> LoadedObject::segments() const {
  if (map_ == _r_debug.r_map) {
    const std::span given(reinterpret_cast<const Elf64_Phdr*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM));
    // Before glibc 2.36, they are the loader's own when the program is run as `ld.so PROGRAM`.
    if (containing(given.data()) == *this) return given;
  }
  dl_find_object found;
  if (_dl_find_object(map_->l_ld, &found) != 0) return {};
  const auto* start = static_cast<const char*>(found.dlfo_map_start);
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(start);
  if (std::memcmp(start, ELFMAG, SELFMAG) != 0 ||
      header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr) > page_bytes()) {
    return {};
  }
  return {reinterpret_cast<const Elf64_Phdr*>(start + header->e_phoff), header->e_phnum};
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
  constexpr uint16_t kHidden = 0x8000;
  const auto* versions = dynamic_table<uint16_t>(DT_VERSYM);
  const bool is_hidden = versions != nullptr && (versions[index] & kHidden) != 0;
  // glibc's debugging malloc hides every name from the linker, but the loader still binds to them.
  return default_version != is_hidden || (is_hidden && file_name().starts_with("libc_malloc_debug"));
}

const Elf64_Sym* LoadedObject::symbol(const char* name, bool default_version, const Elf64_Sym* after) const {
  const auto is_wanted = [&](uint32_t index) {
    return (after == nullptr || symbols_ + index > after) && defines(index, name, default_version);
  };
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
  const Elf64_Sym* found = map_ == nullptr ? nullptr : symbol(name, default_version);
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

LoadedObject next_definer_of(const char* name) {
  LoadedObject found = LoadedObject::shim();
  do found = definer_of(name, found.next());
  while (found && found.symbol(kShimMark) != nullptr);
  return found || LoadedObject::libc().symbol(name) == nullptr ? found : LoadedObject::libc();
}

bool is_ahead_of_libc() {
  return definer_of(kLibcMark, LoadedObject::shim()) == LoadedObject::libc();
}

bool is_first_copy_of_shim() {
  return definer_of(kShimMark, LoadedObject::executable()) == LoadedObject::shim();
}

LoadedObject definer_of(const char* name, LoadedObject first) {
  while (first && first.symbol(name) == nullptr) first = first.next();
  return first;
}

}  // namespace libstat
