#include "shim/stacks/modules.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "shim/format/locks.h"
#include "shim/format/text.h"
#include "shim/platform/critical_section.h"
#include "shim/platform/elf.h"
#include "shim/platform/hash_trie.h"
#include "shim/platform/kernel.h"
#include "shim/platform/per_image.h"
#include "shim/trace/records.h"

namespace libstat {
namespace {

// One word, so that it cannot tear.
struct alignas(8) LoadedModule {
  uint64_t id : 16;
  uint64_t code_epoch : 48;  // in which the id was last found right
};

struct Modules {
  HashTrie<LoadedModule> by_link_map;
  HashTrie<uint16_t> by_file;  // by name and contents, so that a reloaded plugin keeps its id
  uint32_t count = 0;
};
LIBSTAT_PER_IMAGE constinit Modules modules;

constexpr char kOwnExecutable[] = "/proc/self/exe";

bool read_link(const char* link, format::Path& module_path) {
  const long size =
      Kernel::call(SYS_readlinkat, AT_FDCWD, link, module_path.data(), format::Path::capacity() - 1);
  module_path.resize(static_cast<size_t>(std::max(size, 0L)));
  return size > 0;
}

// The kernel names a mapping by its exact range, and the first segment's is seldom changed.
bool read_mapped_path(const LoadedObject& object, format::Path& module_path) {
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
  return read_link(link, module_path);
}

void find_path(const LoadedObject& object, format::Path& module_path) {
  const std::string_view name = object.path();
  // A relative name was meant for the directory of that time.
  if (!name.starts_with('/') && read_mapped_path(object, module_path)) return;
  const std::string_view given = name.empty() ? reinterpret_cast<const char*>(getauxval(AT_EXECFN)) : name;
  if (!given.starts_with('/') && given.find('/') != std::string_view::npos) {
    const long size = Kernel::call(SYS_getcwd, module_path.data(), format::Path::capacity());
    if (size > 0) module_path.resize(static_cast<size_t>(size - 1)) << "/";
  }
  module_path << given;
}

uint16_t record_module(const LoadedObject& object) {
  format::Path module_path;
  // As `ld.so PROGRAM`, the process's executable is the loader, and there is no interpreter base.
  const bool is_executable =
      object.path().empty() && getauxval(AT_BASE) != 0 && read_link(kOwnExecutable, module_path);
  if (!is_executable) find_path(object, module_path);
  const std::string_view path = module_path.view();
  std::span<const uint8_t> build_id = object.build_id();
  if (build_id.size() > sizeof(format::ModuleRecord::build_id)) build_id = {};
  struct stat file {};
  // The link leads to the running file even after another has taken its path.
  const char* stat_path = is_executable ? kOwnExecutable : module_path.c_str();
  const bool has_stat = build_id.empty() && Kernel::call(SYS_newfstatat, AT_FDCWD, stat_path, &file, 0) == 0;

  uint64_t hash = nanoseconds(file.st_mtim);
  for (const char letter : path) hash = hash_with(hash, static_cast<uint8_t>(letter));
  for (const uint8_t byte : build_id) hash = hash_with(hash, byte);
  if (const uint16_t* known = modules.by_file.find(hash); known != nullptr) return *known;

  auto* record = load(modules.count) < UINT16_MAX ? trace::add<format::ModuleRecord>(path.size()) : nullptr;
  const uint32_t id = record == nullptr ? 0 : fetch_add(modules.count, 1) + 1;
  if (id == 0 || id > UINT16_MAX) return 0;
  record->id = id;
  record->path_bytes = static_cast<uint16_t>(path.size());
  record->build_id_bytes = static_cast<uint16_t>(build_id.size());
  std::ranges::copy(build_id, record->build_id);
  record->file_bytes = has_stat ? static_cast<uint64_t>(file.st_size) : format::kUnknown;
  record->modified_unix_ns = has_stat ? nanoseconds(file.st_mtim) : format::kUnknown;
  std::ranges::copy(path, trace::trailing<char>(*record));
  trace::commit(*record);
  // Threads that race for one file all take the first id to be stored.
  const uint16_t* first = modules.by_file.insert(hash, static_cast<uint16_t>(id));
  return first != nullptr ? *first : static_cast<uint16_t>(id);
}

void record_range(uint16_t id, const dl_find_object& found) {
  auto* record = id == 0 ? nullptr : trace::add<format::ModuleRangeRecord>();
  if (record == nullptr) return;
  record->module_id = id;
  record->start = address_of(found.dlfo_map_start);
  record->end = address_of(found.dlfo_map_end);
  record->bias = found.dlfo_link_map->l_addr;
  trace::commit(*record);
}

uint16_t module_id_of(const dl_find_object& found, uint64_t code_epoch) {
  link_map* map = found.dlfo_link_map;
  // libc unloads its own plugins with no dlclose that we could see, so the link map alone is not enough.
  LoadedModule* known = modules.by_link_map.insert(
      hash_with(hash_with(address_of(map), address_of(map->l_ld)), address_of(found.dlfo_eh_frame)), {});
  if (known == nullptr) return 0;
  LoadedModule module = load(*known);
  if (module.id == 0 || module.code_epoch != code_epoch) {
    module = {0, code_epoch};
    critical_section([&] { module.id = record_module(LoadedObject(map)); });
    if (module.id != load(*known).id) record_range(module.id, found);
    store(*known, module);
  }
  return module.id;
}

}  // namespace

format::Location ModuleFinder::locate(uintptr_t address) {
  if (address < start_ || address >= end_) {
    dl_find_object found;
    if (_dl_find_object(reinterpret_cast<void*>(address), &found) != 0) return {address, 0};
    const uint16_t id = module_id_of(found, code_epoch_);
    if (id == 0) return {address, 0};
    start_ = address_of(found.dlfo_map_start);
    end_ = address_of(found.dlfo_map_end);
    bias_ = found.dlfo_link_map->l_addr;
    id_ = id;
  }
  return {address - bias_, id_};
}

}  // namespace libstat
