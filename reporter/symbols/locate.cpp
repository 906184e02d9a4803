#include "reporter/symbols/locate.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <filesystem>
#include <functional>

#include "reporter/text/strings.h"

namespace libstat {
namespace {

using Paths = std::vector<std::string>;
using FileTest = std::function<bool(Elf*, const struct stat&)>;

int open_first(const Paths& paths, const FileTest& accept) {
  elf_version(EV_CURRENT);
  for (const std::string& path : paths) {
    struct stat status {};
    // Merely opening a device or a pipe can have effects. The kernel's own files claim to be empty.
    if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) continue;
    const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) continue;
    Elf* elf = elf_begin(fd, ELF_C_READ_MMAP, nullptr);
    const bool accepted = elf_kind(elf) == ELF_K_ELF && accept(elf, status);
    elf_end(elf);
    if (accepted) return fd;
    close(fd);
  }
  return -1;
}

bool has_build_id(Elf* elf, std::span<const uint8_t> wanted) {
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
  if (size <= 0) return false;
  // A trace keeps only the start of an unusually long id.
  const size_t kept = std::min(static_cast<size_t>(size), sizeof format::ModuleRecord::build_id);
  return wanted.size() == kept &&
         std::equal(wanted.begin(), wanted.end(), static_cast<const uint8_t*>(bytes));
}

bool has_crc(Elf* elf, uint32_t crc) {
  size_t size = 0;
  const char* bytes = elf_rawfile(elf, &size);
  return bytes != nullptr && crc32_z(0, reinterpret_cast<const Bytef*>(bytes), size) == crc;
}

bool has_section(Elf* elf, std::string_view suffix) {
  size_t names = 0;
  elf_getshdrstrndx(elf, &names);
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr) continue;
    const char* name = elf_strptr(elf, names, header.sh_name);
    if (name != nullptr && std::string_view(name).ends_with(suffix)) return true;
  }
  return false;
}

Paths debug_roots(const SymbolOptions& options) {
  Paths roots = options.debug_dirs;
  if (!options.sysroot.empty()) roots.push_back(options.sysroot + "/usr/lib/debug");
  roots.emplace_back("/usr/lib/debug");
  return roots;
}

Paths build_id_paths(std::span<const uint8_t> id, const SymbolOptions& options) {
  Paths paths;
  if (id.empty()) return paths;
  for (const std::string& root : debug_roots(options)) {
    paths.push_back(
        fmt::format("{}/.build-id/{:02x}/{:02x}.debug", root, id[0], fmt::join(id.subspan(1), "")));
  }
  return paths;
}

// A build id tells the right file whatever it is called.
void add_files_in_debug_dirs(const SymbolOptions& options, Paths& paths) {
  for (const std::string& directory : options.debug_dirs) {
    std::error_code unreadable;
    for (const auto& entry : std::filesystem::directory_iterator(directory, unreadable)) {
      paths.push_back(entry.path());
    }
  }
}

}  // namespace

int open_binary(const Module& module, const SymbolOptions& options, bool& other_build) {
  Paths paths{options.sysroot + module.path};
  if (!options.sysroot.empty()) paths.push_back(module.path);
  for (const std::string& directory : options.debug_dirs) {
    paths.push_back(fmt::format("{}/{}", directory, base_name(module.path)));
  }
  return open_first(paths, [&](Elf* elf, const struct stat& status) {
    const uint64_t modified_unix_ns = static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 +
                                      static_cast<uint64_t>(status.st_mtim.tv_nsec);
    const bool same = module.build_id.empty() ? module.file_bytes == static_cast<uint64_t>(status.st_size) &&
                                                    module.modified_unix_ns == modified_unix_ns
                                              : has_build_id(elf, module.build_id);
    other_build |= !same;
    return same;
  });
}

int open_debug_file(const Module& module, const std::optional<DebugLink>& link,
                    const SymbolOptions& options) {
  const std::string_view binary = base_name(module.path);
  const std::string directory = module.path.substr(0, module.path.size() - binary.size());
  const std::string name = link ? link->name : fmt::format("{}.debug", binary);

  Paths paths = build_id_paths(module.build_id, options);
  paths.push_back(fmt::format("{}{}{}", options.sysroot, directory, name));
  paths.push_back(fmt::format("{}{}.debug/{}", options.sysroot, directory, name));
  for (const std::string& root : debug_roots(options)) {
    paths.push_back(fmt::format("{}{}{}", root, directory, name));
    paths.push_back(fmt::format("{}/{}", root, name));
  }
  if (!module.build_id.empty()) add_files_in_debug_dirs(options, paths);

  // A stripped copy has the same build id, and must not hide a fuller one.
  for (const char* section : {"debug_info", ".symtab"}) {
    const int fd = open_first(paths, [&](Elf* elf, const struct stat&) {
      return has_section(elf, section) &&
             (module.build_id.empty() ? link && has_crc(elf, link->crc) : has_build_id(elf, module.build_id));
    });
    if (fd >= 0) return fd;
  }
  return -1;
}

int open_shared_debug_file(const std::string& path, std::span<const uint8_t> build_id,
                           const SymbolOptions& options) {
  Paths paths = build_id_paths(build_id, options);
  paths.push_back(options.sysroot + path);
  if (const size_t at = path.find("/.dwz/"); at != std::string::npos) {
    for (const std::string& root : debug_roots(options)) paths.push_back(root + path.substr(at));
  }
  add_files_in_debug_dirs(options, paths);
  return open_first(paths, [&](Elf* elf, const struct stat&) { return has_build_id(elf, build_id); });
}

}  // namespace libstat
