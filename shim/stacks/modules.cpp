#include "shim/stacks/modules.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "shim/format/text.h"
#include "shim/platform/elf.h"
#include "shim/platform/flat_map.h"
#include "shim/platform/kernel.h"
#include "shim/trace/records.h"

namespace libstat {
namespace {

FlatMap<uint16_t> loaded_ids;  // by link map, for one code epoch
FlatMap<uint16_t> file_ids;    // by name and contents, so that a reloaded plugin keeps its id
uint64_t loaded_epoch;
uint16_t module_count;
LIBSTAT_BUFFER constinit format::Path module_path;

bool read_link(const char* link) {
  const long size =
      Kernel::call(SYS_readlinkat, AT_FDCWD, link, module_path.data(), format::Path::capacity() - 1);
  module_path.resize(static_cast<size_t>(std::max(size, 0L)));
  return size > 0;
}

// The kernel names a mapping by its exact range, and the first segment's is seldom changed.
bool read_mapped_path(const LoadedObject& object) {
  const auto segments = object.segments();
  const auto first = std::ranges::find(segments, PT_LOAD, &Elf64_Phdr::p_type);
  if (first == segments.end()) return false;
  const uintptr_t start = object.bias() + first->p_vaddr;
  char link[64] = "/proc/self/map_files/";
  char* end =
      std::to_chars(link + std::strlen(link), std::end(link) - 2, start / page_bytes() * page_bytes(), 16)
          .ptr;
  *end++ = '-';
  std::to_chars(end, std::end(link) - 1, round_up(start + first->p_filesz, page_bytes()), 16);
  return read_link(link);
}

void find_path(const LoadedObject& object) {
  const std::string_view name = object.path();
  module_path.clear();
  // As `ld.so PROGRAM`, the process's executable is the loader, and there is no interpreter base.
  if (name.empty() && getauxval(AT_BASE) != 0 && read_link("/proc/self/exe")) return;
  // A relative name was meant for the directory of that time.
  if (!name.starts_with('/') && read_mapped_path(object)) return;
  const std::string_view given = name.empty() ? reinterpret_cast<const char*>(getauxval(AT_EXECFN)) : name;
  if (!given.starts_with('/') && given.find('/') != std::string_view::npos) {
    const long size = Kernel::call(SYS_getcwd, module_path.data(), format::Path::capacity());
    if (size > 0) module_path.resize(static_cast<size_t>(size - 1)) << "/";
  }
  module_path << given;
}

uint16_t record_module(const LoadedObject& object) {
  find_path(object);
  const std::string_view path = module_path.view();
  std::span<const uint8_t> build_id = object.build_id();
  if (build_id.size() > sizeof(format::ModuleRecord::build_id)) build_id = {};
  struct stat file {};
  const bool has_stat =
      build_id.empty() && Kernel::call(SYS_newfstatat, AT_FDCWD, path.data(), &file, 0) == 0;

  uint64_t hash = nanoseconds(file.st_mtim);
  for (const char letter : path) hash = hash_with(hash, static_cast<uint8_t>(letter));
  for (const uint8_t byte : build_id) hash = hash_with(hash, byte);
  uint16_t* id = file_ids.find_or_add(hash | 1);
  if (id == nullptr || *id != 0 || module_count == UINT16_MAX) return id == nullptr ? 0 : *id;

  auto* record = trace::add<format::ModuleRecord>(path.size());
  if (record == nullptr) return 0;
  record->id = *id = ++module_count;
  record->path_bytes = static_cast<uint16_t>(path.size());
  record->build_id_bytes = static_cast<uint16_t>(build_id.size());
  std::ranges::copy(build_id, record->build_id);
  record->file_bytes = has_stat ? static_cast<uint64_t>(file.st_size) : format::kUnknown;
  record->modified_unix_ns = has_stat ? nanoseconds(file.st_mtim) : format::kUnknown;
  std::ranges::copy(path, trace::trailing<char>(*record));
  trace::commit(*record);
  return *id;
}

}  // namespace

ModuleFinder::ModuleFinder(uint64_t code_epoch) {
  if (code_epoch != loaded_epoch || code_epoch % 2 != 0) loaded_ids.clear();
  loaded_epoch = code_epoch;
}

format::Location ModuleFinder::locate(uintptr_t address) {
  if (address < start_ || address >= end_) {
    dl_find_object found;
    if (_dl_find_object(reinterpret_cast<void*>(address), &found) != 0) return {address, 0};
    link_map* map = found.dlfo_link_map;
    // libc unloads its own plugins with no dlclose that we could see, so the link map alone is not enough.
    uint16_t* id = loaded_ids.find_or_add(
        hash_with(hash_with(address_of(map), address_of(map->l_ld)), address_of(found.dlfo_eh_frame)) | 1);
    if (id != nullptr && *id == 0) *id = record_module(LoadedObject(map));
    if (id == nullptr || *id == 0) return {address, 0};
    start_ = address_of(found.dlfo_map_start);
    end_ = address_of(found.dlfo_map_end);
    bias_ = map->l_addr;
    id_ = *id;
  }
  return {address - bias_, id_};
}

void reset_modules_after_fork(bool consistent) {
  loaded_ids.clear(consistent);
  file_ids.clear(consistent);
  module_count = 0;
}

}  // namespace libstat
